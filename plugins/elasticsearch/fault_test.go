package elasticsearch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	stdsync "sync"
	"sync/atomic"
	"testing"

	"github.com/lockstep-sql/lockstep/image"
	dt "github.com/lockstep-sql/lockstep/plugins/internal/docstore/docstoretest"
)

// interceptor may answer a request itself, or pass it to the real server.
type interceptor func(w http.ResponseWriter, r *http.Request, body string, server http.Handler)

func (c cluster) proxy(intercept interceptor) *httptest.Server {
	address, err := url.Parse(c.url)
	dt.Must(c, err)
	server := &httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(address) },
		Transport:    c.http.Transport,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	proxy := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		intercept(w, r, string(body), server)
	}))
	c.Cleanup(proxy.Close)
	return proxy
}

// openThrough returns a plugin whose requests to one endpoint are intercepted.
func (c cluster) openThrough(endpoint string, intercept interceptor) *Plugin {
	proxy := c.proxy(func(w http.ResponseWriter, r *http.Request, body string, server http.Handler) {
		if strings.HasSuffix(r.URL.Path, endpoint) {
			intercept(w, r, body, server)
		} else {
			server.ServeHTTP(w, r)
		}
	})
	proxy.Start()
	return c.open(func(config *Config) { config.URL = []string{proxy.URL} })
}

func TestRefusedDocument(t *testing.T) {
	t.Parallel()
	for mappings, phrase := range map[string]string{
		`{"properties":{"note":{"type":"long"}}}`:                  "failed to parse field [note] of type [long]",
		`{"properties":{"note":{"type":"date"}}}`:                  "failed to parse field [note] of type [date]",
		`{"properties":{"note":{"type":"object"}}}`:                "object mapping for [note]",
		`{"dynamic":"strict","properties":{"id":{"type":"long"}}}`: "dynamic introduction of [note]",
		`{"_routing":{"required":true}}`:                           "routing is required",
	} {
		c := newCluster(t)
		table := dt.Notes()
		table.Key = []int{1} // the server quotes ids too
		c.call("PUT", c.alias(table), `{"mappings":`+mappings+`}`)
		err := c.open().Sync(t.Context(), dt.Put(table, dt.Note(1, dt.Secret)))
		dt.Fails(t, err, table.String(), phrase)
		if statusOf(err) != http.StatusBadRequest {
			t.Errorf("no ServerError with status 400 in %v", err)
		}
	}
}

func TestIndexThatTakesNoWrites(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	p, table := c.open(), dt.Notes()
	dt.Commit(t, p, dt.Put(table, dt.Note(1, "a")))
	name := c.describe(c.alias(table)).name

	c.call("PUT", name+"/_settings", `{"index.blocks.write":true}`)
	dt.Fails(t, p.Sync(t.Context(), dt.Put(table, dt.Note(1, dt.Secret))), "blocked by")
	c.call("PUT", name+"/_settings", `{"index.blocks.write":false}`)

	c.call("POST", name+"/_close", "")
	for _, p := range []*Plugin{p, c.open()} {
		dt.Fails(t, p.Sync(t.Context(), dt.Put(table, dt.Note(1, dt.Secret))), "closed")
	}
	c.call("POST", name+"/_open", "")

	c.call("PUT", c.prefix+"second", `{"aliases":{"`+c.alias(table)+`":{}}}`)
	dt.Fails(t, c.open().Sync(t.Context(), dt.Put(table, dt.Note(1, dt.Secret))), "several indexes")
}

func TestRejectedItemAloneIsRetried(t *testing.T) {
	t.Parallel()
	var documentsSent []int
	c := newCluster(t)
	p := c.openThrough("_bulk", func(w http.ResponseWriter, r *http.Request, body string, server http.Handler) {
		documentsSent = append(documentsSent, strings.Count(body, `{"index":`))
		if len(documentsSent) > 1 {
			server.ServeHTTP(w, r)
			return
		}
		// The second document does not reach the server.
		lines := strings.SplitAfter(body, "\n")
		rest := strings.Join(slices.Delete(lines, 2, 4), "")
		r.Body, r.ContentLength = io.NopCloser(strings.NewReader(rest)), int64(len(rest))
		answer := httptest.NewRecorder()
		server.ServeHTTP(answer, r)
		var reply struct{ Items []any }
		_ = json.Unmarshal(answer.Body.Bytes(), &reply)
		rejected := object{"index": object{"status": 429, "error": object{"type": "es_rejected_execution_exception"}}}
		_ = json.NewEncoder(w).Encode(object{"items": slices.Insert(reply.Items, 1, any(rejected))})
	})
	table, rows := dt.Notes(), []image.Row{dt.Note(1, "a"), dt.Note(2, "b"), dt.Note(3, "c")}
	dt.Commit(t, p, dt.Put(table, rows...))
	dt.Holds(t, p, table, rows...)
	if !slices.Equal(documentsSent, []int{3, 1}) {
		t.Errorf("the requests had %v documents", documentsSent)
	}
}

func TestOverloadIsRetriedUntilTheContextEnds(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var attempts atomic.Int32
	p := newCluster(t).openThrough("_bulk", func(w http.ResponseWriter, _ *http.Request, body string, _ http.Handler) {
		if attempts.Add(1) == 4 {
			cancel()
		}
		w.WriteHeader(http.StatusTooManyRequests)
		_ = json.NewEncoder(w).Encode(object{"error": object{"type": "es_rejected_execution_exception", "reason": body}})
	})
	err := p.Sync(ctx, dt.Put(dt.Notes(), dt.Note(1, dt.Secret)))
	if dt.Fails(t, err, "429", "es_rejected_execution_exception"); !errors.Is(err, context.Canceled) {
		t.Errorf("%v is not the context's error", err)
	}
}

func TestLargeBatchIsSplit(t *testing.T) {
	t.Parallel()
	const limit = 1 << 20
	var largest atomic.Int64
	p := newCluster(t).openThrough("_bulk", func(w http.ResponseWriter, r *http.Request, body string, server http.Handler) {
		largest.Store(max(largest.Load(), int64(len(body))))
		if len(body) > limit {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
			return
		}
		server.ServeHTTP(w, r)
	})
	table := dt.Table(image.Column{Name: "data", Kind: image.KindBytes})
	var rows []image.Row
	for i := range int64(20) {
		rows = append(rows, image.Row{i, make([]byte, limit/4)})
	}
	dt.Commit(t, p, dt.Put(table, rows...))
	dt.Holds(t, p, table, rows...)
	if largest.Load() > maxBulkBytes {
		t.Errorf("a request had %d bytes", largest.Load())
	}
	dt.Fails(t, p.Sync(t.Context(), dt.Put(table, image.Row{int64(1), make([]byte, limit)})), table.String(), "413")
}

func TestSharedRequestFailsOnlyTheCulprit(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	p, table := c.open(), dt.Notes()
	c.call("PUT", c.alias(table), `{"mappings":{"properties":{"note":{"type":"long"}}}}`)
	target, layouts := p.target(table.Name), []*layout{p.layout(table)}
	route, err := target.route(t.Context(), layouts)
	dt.Must(t, err)
	var calls []*bulkCall
	for i, note := range []string{"1", "refused as an item", "3", "refused with its request", "5"} {
		actions, _, err := encode(dt.Put(table, dt.Note(i, note)).Writes(), 2, p.layout)
		dt.Must(t, err)
		calls = append(calls, &bulkCall{In: bulk{route, actions}})
	}
	calls[3].In.actions[0].version = 1 << 63
	for _, shared := range [][]*bulkCall{calls[:3], calls[2:]} {
		target.flush(t.Context(), shared)
		for i, call := range shared {
			if failed := call.Err != nil || call.Out[0].Error != nil; failed != (i == 1) {
				t.Errorf("call %d: %v, %+v", i, call.Err, call.Out)
			}
		}
	}
	dt.Holds(t, p, table, dt.Note(0, "1"), dt.Note(2, "3"), dt.Note(4, "5"))
}

func TestConcurrentCommitsShareRequestsAndAreFound(t *testing.T) {
	t.Parallel()
	const clients = 32
	c := newCluster(t)
	table := dt.Notes()
	var bulks, refreshes atomic.Int32
	p := c.openThrough("", func(w http.ResponseWriter, r *http.Request, _ string, server http.Handler) {
		if strings.HasSuffix(r.URL.Path, "_bulk") {
			bulks.Add(1)
		} else if strings.HasSuffix(r.URL.Path, "_refresh") {
			refreshes.Add(1)
		}
		server.ServeHTTP(w, r)
	})
	p.definitions = map[string]Definition{table.Name: {Settings: object{"refresh_interval": "-1"}}}
	var wg stdsync.WaitGroup
	for i := range clients {
		wg.Go(func() {
			for round := range 3 {
				if err := dt.Deliver(t.Context(), p, dt.Put(table, dt.Note(i, "n"+strconv.Itoa(i*3+round)))); err != nil {
					t.Error(err)
				}
				c.finds(c.alias(table), `{"match":{"note":"n`+strconv.Itoa(i*3+round)+`"}}`, strconv.Itoa(i))
			}
		})
	}
	wg.Wait()
	if bulks.Load() >= 3*clients || refreshes.Load() >= 3*clients {
		t.Errorf("%d commits took %d bulk and %d refresh requests", 3*clients, bulks.Load(), refreshes.Load())
	}
}

func TestSkipRefresh(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	table := dt.Notes()
	p := c.open(func(config *Config) {
		config.SkipRefresh, config.Indexes = true, map[string]Definition{table.Name: {Settings: object{"refresh_interval": "-1"}}}
	})
	dt.Commit(t, p, dt.Put(table, dt.Note(1, "a")))
	c.finds(c.alias(table), everything)
	dt.Holds(t, p, table, dt.Note(1, "a"))
}

func TestFailover(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	var nodes []*httptest.Server
	for range 2 {
		node := c.proxy(func(w http.ResponseWriter, r *http.Request, _ string, server http.Handler) { server.ServeHTTP(w, r) })
		node.Start()
		nodes = append(nodes, node)
	}
	p := c.open(func(config *Config) {
		config.URL, config.Username, config.Password = []string{nodes[0].URL + ", " + nodes[1].URL}, "app", dt.Secret
	})
	table := dt.Notes()
	dt.Commit(t, p, dt.Put(table, dt.Note(1, "a")))
	nodes[0].Close()
	dt.Commit(t, p, dt.Put(table, dt.Note(2, "b")))
	dt.Holds(t, p, table, dt.Note(1, "a"), dt.Note(2, "b"))
	nodes[1].Close()
	dt.Fails(t, p.Sync(t.Context(), dt.Put(table, dt.Note(3, dt.Secret))), "no answer from 127.0.0.1")
	dt.Fails(t, p.Ping(t.Context()), "no answer from 127.0.0.1")
}

func TestAnswerOfAnotherService(t *testing.T) {
	t.Parallel()
	for _, answer := range []string{"<html>", "{}", `{"a":null}`} {
		other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, answer) }))
		p, err := New(Config{URL: []string{other.URL}})
		dt.Must(t, err)
		dt.Fails(t, p.Ping(t.Context()), "not Elasticsearch's")
		dt.Fails(t, p.Sync(t.Context(), dt.Put(dt.Notes(), dt.Note(1, "a"))), "not Elasticsearch's")
		dt.Must(t, p.Close())
		other.Close()
	}
}
