package box

import (
	"context"
	"errors"
	stdsync "sync"
	"sync/atomic"
	"time"

	"github.com/tarantool/go-tarantool/v3"
	"github.com/vmihailenco/msgpack/v5"
)

// recheckAfter is how long we trust what an instance told us of its role and
// its spaces.
const recheckAfter = time.Second

// connection is one session with an instance, and what we learnt through it.
type connection struct {
	Instance
	raw  *tarantool.Connection
	doer tarantool.Doer

	bindings   stdsync.Map // *layout to *binding, for typed records
	placements stdsync.Map // placementKey to *placement, for the sync plugin
	writableAt atomic.Pointer[time.Time]
}

// do sends a request that is harmless to repeat, and decodes its answer.
func (c *connection) do(ctx context.Context, request tarantool.Request, into any) error {
	return await(ctx, c.doer.Do(request), into)
}

// await watches the context itself: the client would start a goroutine for each
// request that has one, and would not apply the time-out to it.
func await(ctx context.Context, future tarantool.Future, into any) error {
	if done := ctx.Done(); done != nil {
		select {
		case <-future.WaitChan():
		case <-done:
			return linkError{error: ctx.Err()}
		}
	}
	err := future.GetTyped(into)
	future.Release()
	if err == nil {
		return nil
	}
	if answer, ok := errors.AsType[tarantool.ServerError](err); ok {
		return serverError{answer}
	}
	if _, ok := errors.AsType[tarantool.ClientError](err); ok {
		return linkError{error: err}
	}
	return err
}

// unrepeatable marks the failure of a write that must not be sent again.
func unrepeatable(err error) error {
	if link, ok := errors.AsType[linkError](err); ok {
		link.maybeApplied = true
		return link
	}
	return err
}

// ignored is an answer that is not decoded.
type ignored struct{}

func (*ignored) DecodeMsgpack(d *msgpack.Decoder) error { return d.Skip() }

func (c *connection) ping(ctx context.Context) error {
	return c.do(ctx, tarantool.NewPingRequest(), &ignored{})
}

func (c *connection) checkWritable(ctx context.Context) error {
	if at := c.writableAt.Load(); at != nil && time.Since(*at) < recheckAfter {
		return nil
	}
	if err := c.call(ctx, &ignored{}, "check"); err != nil {
		return err
	}
	c.writableAt.Store(new(time.Now()))
	return nil
}
