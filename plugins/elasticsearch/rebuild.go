package elasticsearch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/plugins/internal/docstore"
	"github.com/lockstep-sql/lockstep/sync"
)

// Rebuild fills a new index beside the tables' present one, and swaps them.
//
// From the moment that the new index has the next alias, every process writes
// to both. A write that went to the old one alone still holds its row locks or
// has committed, so fill reads it from MySQL. If this process dies, the old
// index stays complete and in use, and the next Rebuild discards the new one.
func (p *Plugin) Rebuild(ctx context.Context, tables []*image.Table, fill func(context.Context, sync.Plugin) error) error {
	if len(tables) == 0 {
		return errors.New("elasticsearch: there is no table to rebuild an index from")
	}
	r := rebuild{target: p.target(tables[0].TargetName())}
	for _, table := range tables {
		if table.TargetName() != r.name {
			return fmt.Errorf("elasticsearch: %s and %s do not share a target", tables[0], table)
		}
		r.layouts = append(r.layouts, p.layout(table))
	}
	r.next = newTarget(p.client, r.name, nextAlias(r.alias), Definition{})
	r.next.pinned = newIndexName(r.alias)

	err := r.run(ctx, func() error {
		return fill(ctx, sync.Func(func(ctx context.Context, batch *sync.Batch) error {
			return p.apply(ctx, r.next, batch.Writes(), batch.Version)
		}))
	})
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		return errors.Join(err, r.wrap(r.discard(ctx, r.next.pinned)))
	}
	r.awaitSearches(ctx, p.searchGrace)
	if err := r.deleteRetired(ctx); err != nil {
		return r.wrap(fmt.Errorf("the new index is in use, but the old one remains until the next reindex: %w", err))
	}
	return nil
}

// rebuild is one run of Rebuild.
type rebuild struct {
	*target
	layouts []*layout
	next    *target
}

func (r rebuild) run(ctx context.Context, fill func() error) error {
	old, err := r.begin(ctx)
	if err != nil {
		return r.wrap(err)
	}
	if err := fill(); err != nil {
		return err
	}
	return r.wrap(r.finish(ctx, old))
}

// begin creates the next index, and returns the name of the live one.
func (r rebuild) begin(ctx context.Context) (string, error) {
	live, abandoned, err := r.findOrCreate(ctx)
	if err != nil {
		return "", err
	}
	if child(live.Mappings, "_source")["enabled"] == false {
		return "", errors.New("it keeps no _source, so other programs' documents in it could not be carried over")
	}
	if abandoned != nil {
		err = r.discard(ctx, abandoned.name)
	} else {
		err = r.deleteRetired(ctx)
	}
	if err != nil {
		return "", err
	}
	definition, s := r.definition, stamp{Target: r.name}
	if live.isUsers() && definition.Settings == nil && definition.Mappings == nil {
		definition, s.Adopted = live.Definition, true
		maps.DeleteFunc(definition.Settings, func(name string, _ any) bool {
			return slices.ContainsFunc(settingsOfOneIndex, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		})
	}
	if err := r.client.create(ctx, r.next.pinned, r.next.alias, definition, s); err != nil {
		return "", fmt.Errorf("creating %s: %w", r.next.pinned, err)
	}
	return live.name, retry(ctx, func() error {
		_, err := r.next.route(ctx, r.layouts)
		return err
	})
}

// settingsOfOneIndex begins the names of the settings that a copy cannot or must not have.
var settingsOfOneIndex = []string{
	"index.blocks.", "index.creation_date", "index.history.uuid", "index.provided_name", "index.remote_store.",
	"index.resize.", "index.routing.allocation.initial_recovery.", "index.shrink.", "index.uuid",
	"index.verified_before_close", "index.version.",
}

func (r rebuild) finish(ctx context.Context, old string) error {
	live, err := r.unchanged(ctx, old)
	if err != nil {
		return err
	}
	if err := r.copyOthers(ctx, live); err != nil {
		return fmt.Errorf("carrying over other programs' documents: %w", err)
	}
	if err := r.next.refresh(ctx); err != nil {
		return err
	}
	if live, err = r.unchanged(ctx, old); err != nil {
		return err
	}
	return r.swap(ctx, live)
}

// unchanged returns the live index, if both aliases lead where they did.
func (r rebuild) unchanged(ctx context.Context, old string) (*index, error) {
	var live, next *index
	err := retry(ctx, func() (err error) {
		live, next, err = r.find(ctx)
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case nameOf(next) != r.next.pinned:
		return nil, errSuperseded
	case nameOf(live) != old:
		return nil, errors.New("it was replaced or removed during the reindex")
	}
	return live, nil
}

// copyOthers carries over the documents that fill knows nothing of. Those that
// lockstep did not write go at version zero, and so lose to any row of their id.
func (r rebuild) copyOthers(ctx context.Context, live *index) error {
	owners := make([]string, len(r.layouts))
	for i, l := range r.layouts {
		owners[i] = l.Owner
	}
	return scroll(ctx, r.client, live, "must_not", owners, func(hits []hit[json.RawMessage]) error {
		var copies []action
		for _, h := range hits {
			var fields source
			var line bytes.Buffer
			if json.Unmarshal(h.Source, &fields) != nil || json.Compact(&line, h.Source) != nil {
				return errors.New("a document has no source")
			}
			a := action{owner: fields.owner(), id: h.ID, routing: h.Routing, source: line.Bytes()}
			if a.owner != "" {
				a.version = h.Version
			}
			if !slices.Contains(owners, a.owner) {
				copies = append(copies, a)
			}
		}
		// The snapshot can be older than the new index's memory of a delete.
		current, err := r.get(ctx, idsOf(copies), docstore.Marker)
		if err != nil {
			return err
		}
		present := copies[:0]
		for i, a := range copies {
			if current[i].Found || a.routing != "" {
				present = append(present, a)
			}
		}
		if kept := child(live.Mappings, "_source"); len(present) > 0 && (kept["includes"] != nil || kept["excludes"] != nil) {
			return errors.New("the index leaves fields out of _source, and a copy would lose them; move those documents elsewhere first")
		}
		return r.next.write(ctx, nil, present)
	})
}
