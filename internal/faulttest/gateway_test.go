//go:build unix

package faulttest

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"time"

	"github.com/lockstep-sql/lockstep/internal/testproxy"
	"github.com/lockstep-sql/lockstep/sync"
)

// This file is where a writer's traffic meets the faults.

const (
	stepPath  = "/faulttest/step"
	plainPath = "/faulttest/plain"
)

func (w *writer) onCommand(c testproxy.Command) testproxy.Action {
	var s step
	switch journal := strings.Contains(c.Text, "`_lockstep_journal`"); {
	case strings.Contains(c.Text, "1=0"): // a check of privileges
		return testproxy.Pass
	case journal && strings.HasPrefix(c.Text, "INSERT"):
		s = stepWritingIntent
	case journal && strings.HasPrefix(c.Text, "DELETE"):
		s = stepClearing
	case w.isApplication(c) && strings.HasPrefix(c.Text, "COMMIT"):
		s = stepCommitting
	case w.isApplication(c) && strings.HasPrefix(c.Text, "ROLLBACK") && !strings.Contains(c.Text, "TO"):
		s = stepRollingBack
	default:
		if strings.Contains(c.Text, "INSERT INTO receipts") {
			w.applicationConns.Store(c.Conn, true)
		}
		return testproxy.Pass
	}
	switch w.at(s) {
	case cutBefore:
		return testproxy.CutBefore
	case cutAfter:
		return testproxy.CutAfter
	}
	return testproxy.Pass
}

// isApplication tells the application's connections from those of repair.
func (w *writer) isApplication(c testproxy.Command) bool {
	_, known := w.applicationConns.Load(c.Conn)
	return known
}

func (w *writer) ServeHTTP(reply http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return // the writer was killed
	}
	switch request.URL.Path {
	case stepPath:
		var r report
		w.rig.check(json.Unmarshal(body, &r))
		_ = json.NewEncoder(reply).Encode(w.onReport(r))
	case plainPath:
		var r plainRequest
		w.rig.check(json.Unmarshal(body, &r))
		w.servePlain(reply, request, r)
	default:
		w.serveSearch(reply, request, body)
	}
}

func (w *writer) onReport(r report) answer {
	switch r.Step {
	case stepBegin:
		if w.rig.resting.Load() {
			return answer{}
		}
		return answer{Verdict: w.at(r.Step), Receipt: w.rig.lastReceipt.Add(1), FirstHotRow: w.rig.firstHotRow.Load()}
	case stepDone:
		w.rig.outcomes.Store(r.Receipt, r.Outcome)
		if r.Error != "" {
			w.rig.otherErrors.Store(r.Receipt, r.Error)
		}
		return answer{}
	}
	return answer{Verdict: w.at(r.Step)}
}

func (w *writer) servePlain(reply http.ResponseWriter, request *http.Request, r plainRequest) {
	v := proceed
	if r.Cause == sync.Commit {
		v = w.at(stepSyncing)
	}
	switch v {
	case landLate:
		w.rig.plain.applyLate(r)
		<-request.Context().Done()
	case failPartly:
		r.Writes = r.Writes[len(r.Writes)/2:]
		w.rig.plain.apply(r)
		reply.WriteHeader(http.StatusInternalServerError)
	default:
		w.rig.plain.apply(r)
		_, _ = io.WriteString(reply, "{}")
	}
}

var idField = regexp.MustCompile(`"id":\d+`)

func (w *writer) serveSearch(reply http.ResponseWriter, request *http.Request, body []byte) {
	forward := func(ctx context.Context, to http.ResponseWriter, body []byte) {
		out := request.Clone(ctx)
		out.Body, out.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		out.Header.Del("Accept-Encoding")
		w.rig.search.ServeHTTP(to, out)
	}
	if w.rig.searchDown.Load() {
		panic(http.ErrAbortHandler)
	}
	v, id := proceed, idField.FindIndex(body)
	if strings.HasSuffix(request.URL.Path, "_bulk") && id != nil {
		v = w.at(stepBulk)
	}
	switch v {
	case tooManyRequests:
		reply.WriteHeader(http.StatusTooManyRequests)
	case landLate:
		<-request.Context().Done()
		time.Sleep(sinkTimeout / 2)
		forward(context.Background(), httptest.NewRecorder(), body)
	case failPartly, tooManyItems:
		// The server itself rejects one document, and applies the others.
		recorded := httptest.NewRecorder()
		forward(request.Context(), recorded, bytes.Join([][]byte{body[:id[0]], body[id[1]:]}, []byte(`"id":"none"`)))
		text := recorded.Body.String()
		if v == tooManyItems {
			text = strings.ReplaceAll(text, `"status":400`, `"status":429`)
		}
		reply.WriteHeader(recorded.Code)
		_, _ = io.WriteString(reply, text)
	default:
		forward(request.Context(), reply, body)
	}
}
