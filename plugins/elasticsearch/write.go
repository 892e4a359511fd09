package elasticsearch

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/lockstep-sql/lockstep/plugins/internal/docstore"
)

// sharedBelow is the size from which a bulk has a request of its own, so that
// a backfill does not keep small transactions waiting.
const sharedBelow = 64 << 10

// write applies every action to the live index and to the one being built, if any.
func (t *target) write(ctx context.Context, layouts []*layout, actions []action) error {
	for _, pending := range docstore.Split(actions, maxBulkBytes, action.size) {
		if err := t.writeRun(ctx, layouts, pending); err != nil {
			return err
		}
	}
	return nil
}

func (t *target) writeRun(ctx context.Context, layouts []*layout, pending []action) error {
	err := retry(ctx, func() error {
		route, err := t.route(ctx, layouts)
		if err == nil {
			pending, err = t.attempt(ctx, bulk{route, pending})
		}
		if errors.Is(err, errMoved) {
			t.known.CompareAndSwap(route, nil)
		}
		return err
	})
	if half := len(pending) / 2; half > 0 && statusOf(err) == http.StatusRequestEntityTooLarge {
		if err := t.writeRun(ctx, layouts, pending[:half]); err != nil {
			return err
		}
		return t.writeRun(ctx, layouts, pending[half:])
	}
	if err != nil && pending[0].owner != "" {
		return fmt.Errorf("table %s: %w", pending[0].owner, err)
	}
	return err
}

// attempt sends b once. With an error it returns the actions that remain, of
// which the first is one that the error is about.
func (t *target) attempt(ctx context.Context, b bulk) (remaining []action, err error) {
	var items []item
	if b.size() < sharedBelow {
		items, err = t.bulks.Do(ctx, b)
	} else {
		call := &bulkCall{In: b}
		t.flush(ctx, []*bulkCall{call})
		items, err = call.Out, call.Err
	}
	if err != nil {
		return b.actions, err
	}
	var outdone []action
	for i, a := range b.actions {
		var failure error
		for copyNumber, it := range items[i*b.copies():][:b.copies()] {
			switch expected := [...]string{b.route.live, b.route.next}[copyNumber]; {
			case it.Status == http.StatusNotFound && it.Error != nil, it.Index != expected && it.Error == nil:
				return b.actions, errMoved
			case it.Status == http.StatusConflict:
				if copyNumber == 0 && a.owner != "" {
					outdone = append(outdone, a)
				}
			case it.Error != nil || it.Status/100 != 2 && (a.source != nil || it.Status != http.StatusNotFound):
				if failure = newServerError(it.Status, it.Error, true); !isTransient(failure) {
					return b.actions[i:][:1], failure
				}
			}
		}
		if failure != nil {
			if remaining = append(remaining, a); err == nil {
				err = failure
			}
		}
	}
	if err := t.checkOutdone(ctx, outdone); err != nil {
		return b.actions, err
	}
	return remaining, err
}

// checkOutdone makes sure that actions lost to later writes of lockstep's. The
// versions of another program, such as timestamps, could block a row for ever.
func (t *target) checkOutdone(ctx context.Context, actions []action) error {
	hits, err := t.get(ctx, idsOf(actions), docstore.Marker)
	if err != nil {
		return err
	}
	for i, h := range hits {
		if h.Found && h.Source.owner() == "" && h.Version > actions[i].version {
			return errors.New("another program wrote a document with a version above lockstep's; " +
				"stop that program and run \"lockstep reindex\"")
		}
	}
	return nil
}

func idsOf(actions []action) []string {
	ids := make([]string, len(actions))
	for i, a := range actions {
		ids[i] = a.id
	}
	return ids
}
