package sync

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"
	stdsync "sync"
)

// FanOut returns several plugins as one. Its members are called concurrently,
// each call waits for all of them, and it fails if any does; the Undo that
// follows goes to every member. It forwards Start, AfterCommit, Ping and Close
// to the members that have them, and turns a member's panic into a *PanicError.
func FanOut(plugins ...Plugin) Plugin {
	var members fanOut
	for _, p := range plugins {
		members = append(members, Members(p)...)
	}
	return &members
}

// Members returns the plugins of a FanOut, or else p alone.
func Members(p Plugin) []Plugin {
	if members, ok := p.(*fanOut); ok {
		return *members
	}
	return []Plugin{p}
}

type fanOut []Plugin

func (f *fanOut) Sync(ctx context.Context, batch *Batch) error {
	return each(*f, func(p Plugin) error { return p.Sync(ctx, batch) })
}

func (f *fanOut) Start(ctx context.Context, source Source) error {
	return each(*f, func(p Starter) error { return p.Start(ctx, source) })
}

func (f *fanOut) AfterCommit(ctx context.Context, batch *Batch) error {
	return each(*f, func(p AfterCommitter) error { return p.AfterCommit(ctx, batch) })
}

func (f *fanOut) Ping(ctx context.Context) error {
	return each(*f, func(p Pinger) error { return p.Ping(ctx) })
}

func (f *fanOut) Close() error { return each(*f, io.Closer.Close) }

// each calls the members that implement T.
func each[T any](members []Plugin, call func(T) error) error {
	if len(members) == 1 {
		return callMember(members[0], call)
	}
	errs := make([]error, len(members))
	var wg stdsync.WaitGroup
	for i, p := range members {
		if _, ok := p.(T); ok {
			wg.Go(func() { errs[i] = callMember(p, call) })
		}
	}
	wg.Wait()
	return errors.Join(errs...)
}

func callMember[T any](p Plugin, call func(T) error) error {
	member, ok := p.(T)
	if !ok {
		return nil
	}
	return Guard(func() error { return call(member) })
}

// PanicError reports that a plugin panicked.
type PanicError struct {
	// Value is what was passed to panic. It may hold row contents, so Error
	// gives only its type, unless the runtime raised it.
	Value any
	Stack []byte
}

func (e *PanicError) Error() string {
	if err, ok := e.Value.(runtime.Error); ok {
		return "the plugin panicked: " + err.Error()
	}
	return fmt.Sprintf("the plugin panicked with a %T; see sync.PanicError for the value and stack", e.Value)
}

// Guard runs plugin code and returns its panic as a *PanicError.
func Guard(call func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &PanicError{Value: value, Stack: debug.Stack()}
		}
	}()
	return call()
}
