package admin

import (
	"context"
	"fmt"
	"slices"

	"github.com/lockstep-sql/lockstep/internal/journal"
)

// RepairOptions configures a repair.
type RepairOptions struct {
	// NoWait returns after the first repair of each intent. The second, which
	// covers a request that lands late, is then left to a running process.
	NoWait bool
	// Discard lists intents to delete without repairing them. Each must be
	// parked, or belong to another sink.
	Discard []uint64
}

// Repaired is the outcome of a repair.
type Repaired struct {
	// Rows counts the rows that this process sent to the sink meanwhile.
	Rows      uint64 `json:"rows"`
	Discarded int    `json:"discarded"`
	// Parked holds this sink's intents that cannot be repaired.
	Parked []Intent `json:"parked"`
}

// Intent is a row of the journal: keys that may be wrong in a sink.
type Intent struct {
	// ID is a string in JSON, whose readers may round a number of its size.
	ID   uint64 `json:"id,string"`
	Sink string `json:"sink"`
	// State is "open" (in flight or abandoned), "retry", "repaired" (waiting for
	// its second repair) or "parked".
	State      string   `json:"state"`
	AgeSeconds float64  `json:"age_seconds"`
	Tables     []string `json:"tables"`
	Keys       int      `json:"keys"`
	// Reason says why it is parked or retried.
	Reason string `json:"reason,omitempty"`
}

func (i Intent) is(state journal.State) bool { return i.State == string(state) }

func (o *Operator) intents(ctx context.Context) ([]Intent, error) {
	found, err := o.Coordinator.Intents(ctx)
	intents := make([]Intent, len(found))
	for n, i := range found {
		intents[n] = Intent{i.ID, i.Sink, i.State, i.Age.Seconds(), i.Tables, i.Keys, i.Reason}
	}
	return intents, err
}

// Repair drains the journal of the intents that this sink has now.
func (o *Operator) Repair(ctx context.Context, options RepairOptions) (result Repaired, err error) {
	if result.Discarded, err = o.discard(ctx, options.Discard); err != nil {
		return result, err
	}
	before := o.Coordinator.Stats().RepairedRows
	err = o.Coordinator.Drain(ctx, !options.NoWait)
	if result.Rows = o.Coordinator.Stats().RepairedRows - before; err != nil {
		return result, err
	}
	intents, err := o.intents(ctx)
	result.Parked = slices.DeleteFunc(intents, func(i Intent) bool { return !i.is(journal.Parked) || i.Sink != o.Coordinator.Sink() })
	return result, err
}

func (o *Operator) discard(ctx context.Context, ids []uint64) (int, error) {
	if len(ids) == 0 {
		return 0, nil
	}
	intents, err := o.intents(ctx)
	if err != nil {
		return 0, err
	}
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	for _, id := range ids {
		at := slices.IndexFunc(intents, func(i Intent) bool { return i.ID == id })
		if at < 0 {
			return 0, fmt.Errorf("lockstep: the journal has no intent %d; status lists those it has", id)
		}
		if intent := intents[at]; intent.Sink == o.Coordinator.Sink() && !intent.is(journal.Parked) {
			return 0, fmt.Errorf("lockstep: intent %d is not parked, so it can be repaired and is not discarded", id)
		}
	}
	if err := o.Coordinator.Discard(ctx, ids...); err != nil {
		return 0, err
	}
	return len(ids), nil
}
