package driver

import (
	"context"

	"github.com/lockstep-sql/lockstep/internal/admin"
)

type (
	// AdminOptions chooses the Tables of an operation (all, by default) and its
	// pace: Workers, ChunkRows and RowsPerSecond. Progress is an optional callback.
	AdminOptions = admin.Options
	// Progress gives the Rows done in one Step of one Table, and an Estimate of their total.
	Progress = admin.Progress

	// BackfillOptions embeds AdminOptions as Options. Restart ignores an interrupted run.
	BackfillOptions = admin.BackfillOptions
	// Copied gives the Rows that were read from a Table for its Target, and whether the run Resumed another.
	Copied = admin.Copied

	// VerifyOptions embeds AdminOptions as Options. Report receives each Difference, and Fix mends it first.
	VerifyOptions = admin.VerifyOptions
	// Difference is one wrong document: its Sink, Table, ID and Problem, the Fields that differ, and whether it is Fixed.
	Difference = admin.Difference
	// Problem is Missing, Extra or Different.
	Problem = admin.Problem
	// Verified counts Tables and Rows, and the documents that are Missing, Extra,
	// Different and Fixed. Its method Remaining is zero if the sink is right.
	Verified = admin.Verified

	// RepairOptions has NoWait, to skip the wait for each intent's second repair,
	// and Discard, the ids of intents to delete unrepaired.
	RepairOptions = admin.RepairOptions
	// Repaired gives the Rows that were sent, and the intents that are still Parked.
	Repaired = admin.Repaired
	// Intent describes a row of the journal, without its keys.
	Intent = admin.Intent

	// Status holds Checks and the journal's Intents. It is Healthy if no check failed.
	Status = admin.Status
	// Check is a line of a Status: a Level ("ok", "warning" or "failure"), a Topic and a Detail.
	Check = admin.Check
)

// The problems that Verify finds.
const (
	Missing   = admin.Missing   // a row has no document
	Extra     = admin.Extra     // a document that lockstep wrote has no row
	Different = admin.Different // a document's content is not its row's
)

// Backfill copies existing rows to the sink while writes go on. It never
// overwrites a newer value or revives a deleted row. On an error it returns the
// tables that are complete, and the next call resumes where this one stopped.
func (c *Connector) Backfill(ctx context.Context, options BackfillOptions) ([]Copied, error) {
	return c.operator().Backfill(ctx, options)
}

// Verify compares the content of every row with the sink's copy, and looks for
// documents that have no row. Writes in flight raise no alarm. Differences are
// no error: see Verified.Remaining. The plugin must be a sync.Scanner.
func (c *Connector) Verify(ctx context.Context, options VerifyOptions) (Verified, error) {
	return c.operator().Verify(ctx, options)
}

// Reindex builds a new copy of each chosen table's target while writes go on,
// and then swaps it in. The plugin must be a sync.Rebuilder.
func (c *Connector) Reindex(ctx context.Context, options AdminOptions) ([]Copied, error) {
	return c.operator().Reindex(ctx, options)
}

// Repair drains the journal now, where background repair would take its time.
func (c *Connector) Repair(ctx context.Context, options RepairOptions) (Repaired, error) {
	return c.operator().Repair(ctx, options)
}

// Status checks the server, the grants, each synced table, the sink and the
// journal. Whatever fails is part of the report.
func (c *Connector) Status(ctx context.Context) Status { return c.operator().Status(ctx) }

func (c *Connector) operator() *admin.Operator {
	return &admin.Operator{DB: c.side, Catalog: c.catalog, Coordinator: c.coordinator, Plugin: c.plugin}
}
