package sync

import (
	"context"
	"slices"

	"github.com/lockstep-sql/lockstep/image"
)

// Cause is why a batch is sent.
type Cause uint8

const (
	// Commit carries the changes of a transaction that is about to commit.
	Commit Cause = iota
	// Undo carries the inverse of a Commit batch whose transaction rolls back.
	// The sink may hold all, some or none of that batch.
	Undo
	// Repair carries what MySQL holds now, for rows that may be wrong in the
	// sink. After is the row, or nil with only the key set in Before. The row's
	// earlier values are unknown.
	Repair
)

func (c Cause) String() string {
	switch c {
	case Commit:
		return "commit"
	case Undo:
		return "undo"
	case Repair:
		return "repair"
	}
	return "unknown"
}

// Batch is one call's worth of changes.
type Batch struct {
	Cause Cause
	// Changes is in statement order, and can be applied one by one.
	Changes []image.Change
	// Version rises for each key, across all processes. A store that can should
	// ignore, without an error, a write whose version is below the one it
	// holds. It is below 2^63.
	Version uint64
	// Statements divides the Changes of a Commit batch by the statement that
	// made them.
	Statements []Statement
}

// Statement is one statement's share of a batch.
type Statement struct {
	// Context is the one the statement ran with. Use its values; it may have ended.
	Context context.Context
	Changes []image.Change
}

// Net returns one change for each key, from its first Before to its last After.
// A change of key becomes a delete and an insert, and a row that was inserted
// and then deleted is left out. The result may share memory with Changes.
func (b *Batch) Net() []image.Change {
	if len(b.Changes) == 1 && !movesKey(b.Changes[0]) {
		return b.Changes
	}
	net, _ := b.netWithIDs()
	return slices.DeleteFunc(net, cancelled)
}

func cancelled(c image.Change) bool { return c.Before == nil && c.After == nil }

// netWithIDs keeps the changes that cancel out, so that both lists line up.
func (b *Batch) netWithIDs() (net []image.Change, ids []string) {
	type rowID struct{ schema, table, id string }
	net, ids = make([]image.Change, 0, len(b.Changes)), make([]string, 0, len(b.Changes))
	position := make(map[rowID]int, len(b.Changes))
	add := func(c image.Change) {
		id := rowID{c.Table.Schema, c.Table.Name, c.Table.ID(c.Row())}
		if i, seen := position[id]; seen {
			net[i].After = c.After
			return
		}
		position[id] = len(net)
		net, ids = append(net, c), append(ids, id.id)
	}
	for _, c := range b.Changes {
		if movesKey(c) {
			add(image.Change{Table: c.Table, Before: c.Before})
			c.Before = nil
		}
		add(c)
	}
	return net, ids
}

func movesKey(c image.Change) bool {
	return c.Op() == image.Update && !c.Table.SameKey(c.Before, c.After)
}

// Write tells a mirror to put a row under an id, or to delete that id.
type Write struct {
	Table *image.Table
	// ID is Table.ID of Row.
	ID string
	// Row is the row to put. For a delete, rely on its key columns alone.
	Row    image.Row
	Delete bool
}

// Writes returns the batch as a mirror needs it, whatever the cause: at most
// one write for each id of a target, to be applied in any order.
func (b *Batch) Writes() []Write {
	net, ids := b.netWithIDs()
	writes := make([]Write, 0, len(net))
	oneTable := true
	for i, c := range net {
		if !cancelled(c) {
			writes = append(writes, Write{Table: c.Table, ID: ids[i], Row: c.Row(), Delete: c.After == nil})
			oneTable = oneTable && c.Table == net[0].Table
		}
	}
	if oneTable {
		return writes
	}
	return mergeMoves(writes)
}

// mergeMoves keeps only the put when a row moves between two tables that share
// a target under bare keys.
func mergeMoves(writes []Write) []Write {
	type documentID struct{ target, id string }
	position := make(map[documentID]int, len(writes))
	merged := writes[:0]
	for _, w := range writes {
		id := documentID{w.Table.TargetName(), w.ID}
		if i, seen := position[id]; !seen {
			position[id] = len(merged)
			merged = append(merged, w)
		} else if !w.Delete {
			merged[i] = w
		}
	}
	return merged
}

// Inverse returns the Undo batch that takes b back, at the next version.
func (b *Batch) Inverse() *Batch {
	undo := &Batch{Cause: Undo, Version: b.Version + 1, Changes: make([]image.Change, len(b.Changes))}
	for i, c := range b.Changes {
		undo.Changes[len(b.Changes)-1-i] = c.Inverse()
	}
	return undo
}
