package admin

import (
	"context"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/internal/commit"
	"github.com/lockstep-sql/lockstep/sync"
)

// findExtras finds the documents that lockstep wrote for the table and that have no row.
func (v *verifier) findExtras(ctx context.Context, table *catalog.Table, sink *readable) error {
	s, err := v.newSweep(ctx, table, "scan", v.options.Options)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(v.options.Workers + 1)
	group.Go(func() error {
		return sink.Scan(ctx, table.Image, func(page []sync.Document) error {
			for documents := range slices.Chunk(page, v.options.ChunkRows) {
				if err := s.limiter.WaitN(ctx, len(documents)); err != nil {
					return err
				}
				keys, misplaced := sortOut(table.Image, documents)
				group.Go(func() error {
					defer s.count(len(keys) + len(misplaced))
					return errors.Join(v.checkKeys(ctx, table, sink, keys), v.removeMisplaced(ctx, table, sink, misplaced))
				})
			}
			return nil
		})
	})
	return group.Wait()
}

func (v *verifier) checkKeys(ctx context.Context, table *catalog.Table, sink *readable, keys []image.Key) error {
	if len(keys) == 0 {
		return nil
	}
	var rows map[string]image.Row
	err := retry(ctx, func() error {
		found, err := table.Read(ctx, v.DB, keys, catalog.NoLock)
		rows = rowsByID(table.Image, found)
		return err
	})
	if err != nil {
		return err
	}
	var suspects []image.Key
	for _, key := range keys {
		if rows[table.Image.ID(table.Image.KeyRow(key))] == nil {
			suspects = append(suspects, key)
		}
	}
	return v.settle(ctx, table, []*readable{sink}, suspects, Extra)
}

// removeMisplaced needs no lock, because no writer uses an id that no key leads to.
func (v *verifier) removeMisplaced(ctx context.Context, table *catalog.Table, sink *readable, ids []string) error {
	remover, removes := sink.Scanner.(sync.Remover)
	if removes = removes && v.options.Fix && len(ids) > 0; removes {
		// A read of no keys still checks that the table's key has not changed since the ids were judged.
		if _, err := table.Read(ctx, v.DB, nil, catalog.NoLock); err != nil {
			return err
		}
		if err := call(ctx, chunkTimeout, func(ctx context.Context) error { return remover.Remove(ctx, table.Image, ids) }); err != nil {
			return err
		}
	}
	findings := make([]finding, len(ids))
	for i, id := range ids {
		findings[i].Difference = Difference{Sink: sink.name, Table: table.Image.String(), ID: id, Problem: Extra, Fixed: removes}
	}
	return v.report(findings)
}

// withoutMoved drops the extra documents whose row is in another table with the
// same target and bare keys.
func (v *verifier) withoutMoved(ctx context.Context, table *catalog.Table, findings []finding) ([]finding, error) {
	extras := slices.DeleteFunc(slices.Clone(findings), func(f finding) bool { return f.Problem != Extra })
	if len(extras) == 0 {
		return findings, nil
	}
	siblings, err := v.Catalog.Siblings(ctx, table)
	if err != nil {
		return nil, err
	}
	for _, sibling := range siblings {
		keys := commit.KeysIn(sibling.Image, keysToCheck(extras))
		err := v.Coordinator.Inspect(ctx, sibling, keys, func(_ context.Context, _ []image.Key, found []catalog.Found) error {
			rows := rowsByID(sibling.Image, found)
			findings = slices.DeleteFunc(findings, func(f finding) bool { return f.Problem == Extra && rows[f.ID] != nil })
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return findings, nil
}

// sortOut returns the key that leads to each document, and the ids that no key leads to.
func sortOut(table *image.Table, documents []sync.Document) (keys []image.Key, misplaced []string) {
	keys = make([]image.Key, 0, len(documents))
	for _, document := range documents {
		key := parseID(table, document.ID)
		if key == nil && len(document.Row) == len(table.Columns) {
			key = table.KeyOf(document.Row) // an over-long id ends in a hash
		}
		if key != nil && !slices.ContainsFunc(key, impossible) && table.ID(table.KeyRow(key)) == document.ID {
			keys = append(keys, key)
		} else {
			misplaced = append(misplaced, document.ID)
		}
	}
	return keys, misplaced
}

// parseID undoes Table.ID, or returns nil. The id is trusted ahead of the key
// fields, which may be what was tampered with.
func parseID(table *image.Table, id string) image.Key {
	parts := []string{id}
	if len(table.Key) > 1 || table.IDPrefix != "" {
		parts = strings.Split(id, ":")
	} else if id == "%" {
		parts[0] = ""
	}
	if table.IDPrefix != "" {
		parts = parts[1:]
	}
	if len(parts) != len(table.Key) {
		return nil
	}
	key := make(image.Key, len(parts))
	for i, part := range parts {
		text, err := url.PathUnescape(part)
		if err == nil {
			key[i], err = table.Columns[table.Key[i]].Parse(text)
		}
		if err != nil {
			return nil
		}
	}
	return key
}

// impossible reports a value that no key column can hold, and that MySQL would
// refuse to look for.
func impossible(value any) bool {
	switch v := value.(type) {
	case nil, sync.Unreadable:
		return true
	case string:
		return !utf8.ValidString(v)
	case image.Decimal, image.Date, image.DateTime, image.Time:
		return !numeric.MatchString(image.Text(v))
	}
	return false
}

var numeric = regexp.MustCompile(`^-?\d+([-:. ]\d+)*$`)
