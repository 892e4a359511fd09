//go:build unix

package faulttest

import (
	"maps"
	stdsync "sync"

	"github.com/lockstep-sql/lockstep/sync"
)

type plainRequest struct {
	Cause  sync.Cause
	Writes []plainWrite
}

// plainWrite is a delete if Row is empty.
type plainWrite struct{ Document, Row string }

// plainStore is the weakest sink: it knows no versions, and the last write wins.
type plainStore struct {
	mu   stdsync.Mutex
	rows map[string]string
	// late holds the writes that are still on their way, by document.
	late map[string]plainWrite
}

func (p *plainStore) apply(request plainRequest) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range request.Writes {
		p.set(w)
		if late, ok := p.late[w.Document]; ok && request.Cause == sync.Repair {
			p.set(late)
			delete(p.late, w.Document)
		}
	}
}

// applyLate has each write land at the worst time: just after its first repair.
func (p *plainStore) applyLate(request plainRequest) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range request.Writes {
		p.late[w.Document] = w
	}
}

func (p *plainStore) set(w plainWrite) {
	if w.Row == "" {
		delete(p.rows, w.Document)
	} else {
		p.rows[w.Document] = w.Row
	}
}

// contents lets the writes that were never repaired land too.
func (p *plainStore) contents() map[string]string {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.late {
		p.set(w)
	}
	return maps.Clone(p.rows)
}
