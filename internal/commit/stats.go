package commit

import (
	stdsync "sync"
	"sync/atomic"
	"time"

	"github.com/lockstep-sql/lockstep/internal/journal"
)

// Stats is a snapshot of what has happened since the database was opened. The
// counts cover transactions that changed a synced table.
type Stats struct {
	// Commits, Refusals and UnknownOutcomes count transactions by how they ended.
	Commits, Refusals, UnknownOutcomes uint64
	// Undos includes UndoFailures.
	Undos, UndoFailures uint64
	AfterCommitFailures uint64
	// Repairs counts the Repair batches that succeeded, those of a backfill
	// too, and RepairedRows their changes.
	Repairs, RepairedRows, RepairFailures uint64
	// SinkCalls and SinkTime cover Sync, for every cause.
	SinkCalls uint64
	SinkTime  time.Duration

	// OpenIntents and ParkedIntents count this sink's rows in the journal, from
	// every process, as of the last poll. Commits in flight are among the open.
	OpenIntents, ParkedIntents int
	// OldestIntentAge covers the open and the parked.
	OldestIntentAge time.Duration
	// RepairError is why background repair is failing, or nil. Unlike a log
	// record, it holds the plugin's own words.
	RepairError error `json:"-"`
}

type counters struct {
	commits, refusals, unknownOutcomes    atomic.Uint64
	undos, undoFailures                   atomic.Uint64
	afterCommitFailures                   atomic.Uint64
	repairs, repairedRows, repairFailures atomic.Uint64
	sinkCalls                             atomic.Uint64
	sinkTime                              atomic.Int64

	mu          stdsync.Mutex
	survey      journal.Survey
	surveyedAt  time.Time
	repairError error
}

func (n *counters) setSurvey(survey journal.Survey) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.survey, n.surveyedAt = survey, time.Now()
}

func (n *counters) awaitsRetry() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.survey.Retry > 0
}

func (n *counters) swapRepairError(err error) (previous error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	previous, n.repairError = n.repairError, err
	return previous
}

// Stats returns a snapshot. It does no I/O.
func (c *Coordinator) Stats() Stats {
	n := &c.counters
	n.mu.Lock()
	defer n.mu.Unlock()
	stats := Stats{
		Commits: n.commits.Load(), Refusals: n.refusals.Load(), UnknownOutcomes: n.unknownOutcomes.Load(),
		Undos: n.undos.Load(), UndoFailures: n.undoFailures.Load(), AfterCommitFailures: n.afterCommitFailures.Load(),
		Repairs: n.repairs.Load(), RepairedRows: n.repairedRows.Load(), RepairFailures: n.repairFailures.Load(),
		SinkCalls: n.sinkCalls.Load(), SinkTime: time.Duration(n.sinkTime.Load()),
		OpenIntents: n.survey.Total - n.survey.Parked, ParkedIntents: n.survey.Parked,
		RepairError: n.repairError,
	}
	if n.survey.Total > 0 {
		// It keeps growing while the journal cannot be polled.
		stats.OldestIntentAge = n.survey.OldestAge + time.Since(n.surveyedAt)
	}
	return stats
}
