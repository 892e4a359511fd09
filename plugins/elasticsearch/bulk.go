package elasticsearch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/elastic/go-elasticsearch/v8/esapi"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/coalesce"
)

const (
	// maxBulkBytes bounds a request, apart from a single larger document.
	maxBulkBytes = 4 << 20
	// parallelBulks is how many shared requests a target has in flight.
	parallelBulks = 2
	// actionOverhead is about the length of an action's line, without its id.
	actionOverhead = 160
	// probeID is one that image.Table.ID never returns.
	probeID = "%lockstep-probe"
)

// action puts or deletes one document.
type action struct {
	owner   string // the table, for errors
	id      string
	routing string // only in copies of other programs' documents
	version uint64
	source  []byte // nil for a delete
}

func (a action) size() int { return actionOverhead + len(a.id) + len(a.source) }

// bulk is one caller's part of a request. During a rebuild, each action is sent
// to the live index and then to the next.
type bulk struct {
	route   *route
	actions []action
}

func (b bulk) copies() int {
	if b.route.next != "" {
		return 2
	}
	return 1
}

func (b bulk) size() int {
	size := 0
	for _, a := range b.actions {
		size += a.size()
	}
	return size * b.copies()
}

// item is the outcome of one line of a request.
type item struct {
	// Index is the concrete index, or the name as it was sent if it led to none.
	Index  string `json:"_index"`
	Status int
	Error  *cause
}

type bulkCall = coalesce.Call[bulk, []item]

// flush sends the calls as one request, and hands each its own items.
func (t *target) flush(ctx context.Context, calls []*bulkCall) {
	items, next, err := t.send(ctx, calls)
	if len(calls) > 1 && statusOf(err) != 0 && !isTransient(err) {
		for i := range calls { // so that only the culprit fails
			t.flush(ctx, calls[i:i+1])
		}
		return
	}
	for _, call := range calls {
		if call.Err = err; err != nil {
			continue
		}
		count := len(call.In.actions) * call.In.copies()
		call.Out, items = items[:count], items[count:]
		if call.In.route.next != next {
			call.Err = errMoved
		}
	}
}

// send returns the items of the calls, and the index that was being built when
// the server routed them, if any.
//
// It learns the latter from a probe: an empty update, through the next alias,
// of a document that never exists. The probe changes nothing, and its item names
// the index behind the alias. So every process sees a rebuild from its first
// moment, with no further request and no reliance on clocks.
//
// A probe also guards its alias. A versioned delete would create an index under
// a name that has vanished, unless some line requires that name to be an alias.
func (t *target) send(ctx context.Context, calls []*bulkCall) (items []item, next string, err error) {
	size := 2 * actionOverhead
	for _, call := range calls {
		size += call.In.size()
	}
	var (
		body                  = make([]byte, 0, size)
		nextName              = nextAlias(t.alias)
		quotedLive            = quote(t.alias)
		quotedNext            = quote(nextName)
		count                 int
		needsGuard, isGuarded bool
	)
	for _, call := range calls {
		aliased := call.In.route.live != t.alias
		needsGuard = needsGuard || aliased
		for _, a := range call.In.actions {
			isGuarded = isGuarded || aliased && a.source != nil
			body = a.append(body, quotedLive, aliased)
			if call.In.route.next != "" {
				body = a.append(body, quotedNext, true)
			}
		}
		count += len(call.In.actions) * call.In.copies()
	}
	body = appendProbe(body, quotedNext)
	lines := count + 1
	if needsGuard && !isGuarded {
		body = appendProbe(body, quotedLive)
		lines++
	}

	var reply struct {
		Items []struct{ Index, Delete, Update item }
	}
	request := esapi.BulkRequest{Body: bytes.NewReader(body), FilterPath: bulkReplyFields}
	if err := t.client.do(ctx, request, &reply); err != nil {
		return nil, "", err
	}
	if len(reply.Items) != lines {
		return nil, "", errors.New("the answer to a bulk request does not list each of its documents")
	}
	items = make([]item, count)
	for i := range items {
		items[i] = cmp.Or(reply.Items[i].Index, reply.Items[i].Delete)
	}
	switch probe := reply.Items[count].Update; {
	case probe.Index != nextName && probe.Index != "":
		return items, probe.Index, nil
	case probe.Error != nil && probe.Error.Type == "index_not_found_exception":
		return items, "", nil
	default:
		return nil, "", fmt.Errorf("looking for %s: %w", nextName, newServerError(probe.Status, probe.Error, true))
	}
}

var bulkReplyFields = []string{"items.*._index", "items.*.status", "items.*.error"}

// append adds the action's lines. An equal version is accepted, so that a
// repeat is no conflict.
func (a action) append(body []byte, quotedIndex string, requireAlias bool) []byte {
	if a.source == nil {
		body = append(body, `{"delete":{"_index":`...)
	} else {
		body = append(body, `{"index":{"_index":`...)
	}
	body = append(body, quotedIndex...)
	body = image.AppendJSON(append(body, `,"_id":`...), a.id)
	body = strconv.AppendUint(append(body, `,"version_type":"external_gte","version":`...), a.version, 10)
	if a.routing != "" {
		body = image.AppendJSON(append(body, `,"routing":`...), a.routing)
	}
	if a.source == nil {
		return append(body, "}}\n"...)
	}
	if requireAlias {
		body = append(body, `,"require_alias":true`...)
	}
	return append(append(append(body, "}}\n"...), a.source...), '\n')
}

func appendProbe(body []byte, quotedAlias string) []byte {
	body = append(append(body, `{"update":{"_index":`...), quotedAlias...)
	return append(body, `,"_id":"`+probeID+`","require_alias":true}}`+"\n"+`{"doc":{}}`+"\n"...)
}
