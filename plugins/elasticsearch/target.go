package elasticsearch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/lockstep-sql/lockstep/internal/coalesce"
)

var errSuperseded = errors.New("the new index is gone: another reindex has taken over, or it was deleted")

// target is the place of the tables that share a target name. Each has its own
// queues, so that an index in trouble holds up no other.
type target struct {
	client     *client
	name       string
	alias      string // or the name of a user's own index
	definition Definition
	// pinned, if set, is the only index that alias may lead to.
	pinned string

	known     atomic.Pointer[route]
	preparing *semaphore.Weighted
	bulks     coalesce.Group[bulk, []item]
	refreshes coalesce.Group[struct{}, struct{}]
}

// route is what a process believes about a target. It is immutable, and every
// bulk request checks it.
type route struct {
	live, next string // concrete names; next is "" outside a rebuild
	// ready holds the fields that need no further mapping in either index.
	ready map[string]bool
}

func newTarget(client *client, name, alias string, definition Definition) *target {
	t := &target{client: client, name: name, alias: alias, definition: definition, preparing: semaphore.NewWeighted(1)}
	t.bulks = coalesce.Group[bulk, []item]{Flush: t.flush, Parallel: parallelBulks, Weight: bulk.size, MaxWeight: maxBulkBytes}
	t.refreshes.Flush = t.flushRefresh
	return t
}

func (t *target) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("elasticsearch: index %s: %w", t.alias, err)
}

func (r *route) covers(layouts []*layout) bool {
	if r == nil {
		return false
	}
	for _, l := range layouts {
		for _, field := range l.Fields {
			if !r.ready[field] {
				return false
			}
		}
	}
	return true
}

// route returns a route whose indexes exist and can take the layouts' documents.
func (t *target) route(ctx context.Context, layouts []*layout) (*route, error) {
	if known := t.known.Load(); known.covers(layouts) {
		return known, nil
	}
	if err := t.preparing.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer t.preparing.Release(1)
	known := t.known.Load()
	if known.covers(layouts) {
		return known, nil
	}
	live, next, err := t.findOrCreate(ctx)
	if err != nil {
		return nil, err
	}
	for _, x := range []*index{live, next} {
		if x == nil {
			continue
		}
		if err := t.client.addFields(ctx, x, layouts); statusOf(err) == http.StatusNotFound {
			return nil, errMoved
		} else if err != nil {
			return nil, err
		}
	}
	fresh := &route{live: live.name, next: nameOf(next), ready: map[string]bool{}}
	if known != nil && known.live == fresh.live && known.next == fresh.next {
		maps.Copy(fresh.ready, known.ready)
	}
	for _, l := range layouts {
		for _, field := range l.Fields {
			fresh.ready[field] = true
		}
	}
	t.known.Store(fresh)
	return fresh, nil
}

// find returns the index in use and the one being built. Either may be nil.
func (t *target) find(ctx context.Context) (live, next *index, err error) {
	found, err := t.client.describe(ctx, t.alias, nextAlias(t.alias))
	if err != nil {
		return nil, nil, err
	}
	if live, next = found[0], found[1]; nameOf(next) == nextAlias(t.alias) {
		next = nil // an index that happens to have the alias's name
	}
	if t.pinned != "" && nameOf(live) != t.pinned {
		return nil, nil, errSuperseded
	}
	if live != nil {
		if other := live.stamp().Target; other != t.name && other != "" && aliasName(other) == aliasName(t.name) {
			return nil, nil, fmt.Errorf("it holds the target %q, and %q comes to the same index name; give one of them another target", other, t.name)
		}
	}
	return live, next, nil
}

func (t *target) findOrCreate(ctx context.Context) (live, next *index, err error) {
	if live, next, err = t.find(ctx); err != nil || live != nil {
		return live, next, err
	}
	// Failing to create it is no failure if another process was first.
	failure := t.client.create(ctx, newIndexName(t.alias), t.alias, t.definition, stamp{Target: t.name})
	if live, next, err = t.find(ctx); err != nil || live != nil {
		return live, next, err
	}
	if failure == nil {
		return nil, nil, errMoved
	}
	return nil, nil, fmt.Errorf("creating it: %w", failure)
}
