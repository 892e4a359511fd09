//go:build unix

package faulttest

import (
	"math/rand/v2"
	"syscall"
	"time"
)

// step is a point in a commit at which a fault can strike.
type step string

const (
	stepBegin         step = "begin"
	stepWritingIntent step = "intent sent"
	stepIntentWritten step = "intent written"
	stepSyncing       step = "plain request"
	stepBulk          step = "bulk request"
	stepSynced        step = "synced"
	stepCommitting    step = "COMMIT sent"
	stepCommitted     step = "committed"
	stepClearing      step = "clearing"
	stepUndoing       step = "undoing"
	stepUndone        step = "undone"
	stepRollingBack   step = "ROLLBACK sent"
	stepRepairing     step = "repairing"
	stepRepaired      step = "repaired"
	stepDone          step = "done"
)

// verdict is what becomes of the step.
type verdict string

const (
	proceed         verdict = ""
	refuse          verdict = "plugin error"
	loseAnswer      verdict = "lost answer"
	panicNow        verdict = "plugin panic"
	cancelContext   verdict = "cancelled context"
	cutBefore       verdict = "cut before MySQL"
	cutAfter        verdict = "cut after MySQL"
	landLate        verdict = "time-out that lands late"
	failPartly      verdict = "partial failure"
	tooManyRequests verdict = "429"
	tooManyItems    verdict = "429 for one item"
)

// provocations are the verdicts at stepSynced that lead a writer to a step
// which a healthy commit never reaches.
var provocations = map[step]verdict{
	stepUndoing: refuse, stepUndone: refuse, stepRollingBack: refuse,
	stepRepairing: loseAnswer, stepRepaired: loseAnswer,
}

type fault struct {
	kind string
	step step
	// strike runs while the writer is held at the step.
	strike  func(*writer)
	verdict verdict
	// mend follows once the step has been let go.
	mend func(*writer, *rand.Rand)
	// alone keeps other such faults away from strike until mend has finished.
	alone bool
}

func kill(s step) fault {
	return fault{
		kind: "kill -9", step: s,
		strike: func(w *writer) { w.signal(syscall.SIGKILL) },
		mend:   func(w *writer, _ *rand.Rand) { w.wait(); w.start() },
	}
}

func pause(s step) fault {
	return fault{
		kind: "SIGSTOP", step: s,
		strike: func(w *writer) { w.signal(syscall.SIGSTOP) },
		mend: func(w *writer, random *rand.Rand) {
			longest := sinkTimeout / 4
			if random.IntN(4) == 0 {
				longest = 2 * sinkTimeout // others take its intents for abandoned
			}
			time.Sleep(time.Duration(random.Int64N(int64(longest))))
			w.signal(syscall.SIGCONT)
		},
	}
}

// pauseAndCut has a writer wake without its locks, at times after its intents
// have been repaired twice and cleared. It then gets to record its doubts: a
// crash at that very point is the stated limit of a sink without versions.
func pauseAndCut(s step) fault {
	return fault{
		kind: "SIGSTOP and locks lost", step: s, alone: true,
		strike: func(w *writer) { w.signal(syscall.SIGSTOP); w.proxy.CutAll() },
		mend: func(w *writer, random *rand.Rand) {
			if random.IntN(6) == 0 {
				time.Sleep(6 * sinkTimeout)
			}
			time.Sleep(sinkTimeout / 2)
			w.signal(syscall.SIGCONT)
			w.stop()
			w.start()
		},
	}
}

func restartMySQL(s step) fault {
	return fault{
		kind: "MySQL crash and restart", step: s, alone: true,
		strike: func(w *writer) { w.rig.server.Kill() },
		mend:   func(w *writer, _ *rand.Rand) { w.rig.server.Start(w.rig.t) },
	}
}

// catalogue lists every fault.
func catalogue(privateMySQL bool) []fault {
	var faults []fault
	for _, s := range []step{
		stepWritingIntent, stepIntentWritten, stepSyncing, stepSynced, stepCommitting, stepCommitted, stepClearing,
		stepUndoing, stepUndone, stepRepairing, stepRepaired,
	} {
		faults = append(faults, kill(s), pause(s))
	}
	for _, c := range []struct {
		verdict verdict
		steps   []step
	}{
		{cutBefore, []step{stepWritingIntent, stepCommitting, stepRollingBack, stepClearing}},
		{cutAfter, []step{stepWritingIntent, stepCommitting, stepRollingBack}},
		{refuse, []step{stepSynced, stepUndoing, stepRepairing}},
		{panicNow, []step{stepSynced, stepCommitted, stepUndoing, stepRepaired}},
		{cancelContext, []step{stepBegin, stepIntentWritten, stepSynced}},
		{landLate, []step{stepSyncing, stepBulk}},
		{failPartly, []step{stepSyncing, stepBulk}},
		{tooManyRequests, []step{stepBulk}},
		{tooManyItems, []step{stepBulk}},
	} {
		for _, s := range c.steps {
			faults = append(faults, fault{kind: string(c.verdict), step: s, verdict: c.verdict})
		}
	}
	faults = append(faults, pauseAndCut(stepIntentWritten), pauseAndCut(stepUndoing),
		fault{
			kind: "MongoDB crash and restart", step: stepSyncing, alone: true,
			strike: func(w *writer) { w.rig.mongod.kill() },
			mend:   func(w *writer, _ *rand.Rand) { w.rig.mongod.start() },
		},
		fault{
			kind: string(landLate), step: stepIntentWritten, alone: true,
			strike: func(w *writer) { w.rig.mongod.signal(syscall.SIGSTOP) },
			mend: func(w *writer, _ *rand.Rand) {
				time.Sleep(sinkTimeout * 3 / 2)
				w.rig.mongod.signal(syscall.SIGCONT)
			},
		},
		fault{
			kind: "Elasticsearch unreachable", step: stepSyncing, alone: true,
			strike: func(w *writer) { w.rig.searchDown.Store(true) },
			mend:   func(w *writer, _ *rand.Rand) { time.Sleep(sinkTimeout * 3 / 2); w.rig.searchDown.Store(false) },
		},
	)
	if privateMySQL {
		faults = append(faults, restartMySQL(stepCommitting))
	}
	return faults
}

// plan returns n faults: the whole catalogue in a random order, over and over.
func plan(random *rand.Rand, faults []fault, n int) (planned []fault) {
	for len(planned) < n {
		for _, i := range random.Perm(len(faults)) {
			planned = append(planned, faults[i])
		}
	}
	return planned[:n]
}
