// Package synctest is the conformance suite for mirrors: plugins that keep one
// document for each row. It needs the plugin's own sink, and no MySQL.
//
//	func TestConformance(t *testing.T) {
//		synctest.Run(t, synctest.Harness{
//			Open: func(t *testing.T, tables []*image.Table) sync.Plugin { return newPlugin(t) },
//		})
//	}
//
// The suite sends what the driver would: puts, deletes, key changes, repeats,
// undos and repairs, with every type of value and awkward keys, from one
// goroutine and from many. After each step it reads the sink back.
package synctest

import (
	"context"
	"testing"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/sync"
)

// Harness connects the suite to a plugin.
type Harness struct {
	// Open returns a plugin for one test, which will send it rows of these
	// tables alone. Their targets have fresh names of lower-case letters, digits
	// and underscores. Open creates them if the plugin does not, and uses
	// t.Cleanup to drop them and to close the plugin. The suite starts a
	// sync.Starter with a Source that has no DB.
	Open func(t *testing.T, tables []*image.Table) sync.Plugin

	// Read returns the row that the sink holds under a key, or nil. It is needed
	// only for a plugin that is not a sync.Scanner.
	Read func(ctx context.Context, plugin sync.Plugin, table *image.Table, key image.Key) (image.Row, error)

	// Fencing is how far the sink ignores late writes.
	Fencing Fencing

	// Skip maps the name of a test that cannot apply, such as "SharedTarget" or
	// "Values/geometry", to the reason.
	Skip map[string]string
}

// Fencing is how far a sink ignores a write whose version is below one that it
// has seen.
type Fencing uint8

const (
	// FenceNothing applies writes in the order of their arrival.
	FenceNothing Fencing = iota
	// FenceDocuments protects a document that exists, and forgets a deleted one.
	FenceDocuments
	// FenceDeletes also keeps a late put from reviving a deleted document.
	FenceDeletes
)

// Run runs the suite as subtests of t.
func Run(t *testing.T, harness Harness) {
	t.Helper()
	if harness.Open == nil {
		t.Fatal("synctest: Harness.Open is nil")
	}
	s := suite{T: t, harness: harness, root: t.Name()}
	s.run("Put", testPut)
	s.run("Delete", testDelete)
	s.run("KeyChange", testKeyChange)
	s.run("Repeat", testRepeat)
	s.run("Undo", testUndo)
	s.run("Repair", testRepair)
	s.run("Values", testValues)
	s.run("Keys", testKeys)
	s.run("Rename", testRename)
	s.run("SchemaChange", testSchemaChange)
	s.run("SeveralTargets", testSeveralTargets)
	s.run("SharedTarget", testSharedTarget)
	s.run("SharedBareKeys", testSharedBareKeys)
	s.run("LargeBatch", testLargeBatch)
	s.run("Concurrency", testConcurrency)
	s.run("EndedContext", testEndedContext)
	s.run("StaleWrites", testStaleWrites)
	s.run("StaleAfterDelete", testStaleAfterDelete)
	s.run("Scan", testScan)
	s.run("Remove", testRemove)
	s.run("Identity", testIdentity)
}

// suite is one test of a run.
type suite struct {
	*testing.T
	harness Harness
	root    string
}

func (s suite) run(name string, test func(suite)) {
	s.Run(name, func(t *testing.T) {
		if reason, skip := s.harness.Skip[t.Name()[len(s.root)+1:]]; skip {
			t.Skip(reason)
		}
		test(suite{T: t, harness: s.harness, root: s.root})
	})
}
