package main

import (
	"context"
	"errors"
	stdsync "sync"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/sync"
)

var errOutage = errors.New("simulated outage")

// watcher is a plugin that keeps the last transaction's changes, and fails on request.
type watcher struct {
	mutex   stdsync.Mutex
	failing bool
	changes []image.Change
}

func (w *watcher) Sync(_ context.Context, batch *sync.Batch) error {
	if batch.Cause != sync.Commit {
		return nil
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.changes = batch.Changes
	if w.failing {
		w.failing = false
		return errOutage
	}
	return nil
}

func (w *watcher) failNext() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.failing = true
}

func (w *watcher) lastChanges() []image.Change {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.changes
}
