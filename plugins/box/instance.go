package box

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/tarantool/go-tarantool/v3"
)

// restAfterFailure is how long an instance that failed is a last resort.
const restAfterFailure = 5 * time.Second

// instance keeps one connection to one server.
type instance struct {
	Instance
	access Access
	wrap   func(Instance, tarantool.Doer) tarantool.Doer

	current  atomic.Pointer[connection]
	failedAt atomic.Pointer[time.Time]
	dialing  chan struct{} // a lock that a context can give up on; it guards closed
	closed   bool
}

func newInstance(identity Instance, access Access, wrap func(Instance, tarantool.Doer) tarantool.Doer) *instance {
	return &instance{Instance: identity, access: access, wrap: wrap, dialing: make(chan struct{}, 1)}
}

func (s *instance) live() *connection {
	if conn := s.current.Load(); conn != nil && conn.raw.ConnectedNow() {
		return conn
	}
	return nil
}

func (s *instance) connect(ctx context.Context) (*connection, error) {
	if conn := s.live(); conn != nil {
		return conn, nil
	}
	dialCtx, cancel := context.WithTimeout(ctx, s.access.ConnectTimeout)
	defer cancel()
	select {
	case s.dialing <- struct{}{}:
		defer func() { <-s.dialing }()
	case <-dialCtx.Done():
		return nil, linkError{error: dialCtx.Err()}
	}
	if s.closed {
		return nil, ErrClosed
	}
	if conn := s.live(); conn != nil {
		return conn, nil
	}
	// The client's own schema cache is never refreshed, so we keep ours.
	raw, err := tarantool.Connect(dialCtx,
		tarantool.NetDialer{Address: s.Address, User: s.access.User, Password: s.access.Password},
		tarantool.Opts{Timeout: s.access.Timeout, SkipSchema: true})
	if err != nil {
		return nil, linkError{error: errors.Join(err, ctx.Err())}
	}
	conn := &connection{Instance: s.Instance, raw: raw, doer: raw}
	if s.wrap != nil {
		conn.doer = s.wrap(s.Instance, raw)
	}
	s.current.Store(conn)
	return conn, nil
}

// resting reports whether the instance failed lately. Once the rest is over,
// one caller is let through to find out whether it is back.
func (s *instance) resting() bool {
	failedAt := s.failedAt.Load()
	if failedAt == nil {
		return false
	}
	return time.Since(*failedAt) < restAfterFailure || !s.failedAt.CompareAndSwap(failedAt, new(time.Now()))
}

func (s *instance) setFailed(failed bool) {
	if failed {
		s.failedAt.Store(new(time.Now()))
	} else if s.failedAt.Load() != nil {
		s.failedAt.Store(nil)
	}
}

func (s *instance) close() error {
	s.dialing <- struct{}{}
	defer func() { <-s.dialing }()
	s.closed = true
	if conn := s.current.Swap(nil); conn != nil {
		return conn.raw.Close()
	}
	return nil
}
