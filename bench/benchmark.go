package main

import (
	"cmp"
	"context"
	"errors"
	"runtime/pprof"
	"slices"
	"time"
)

// benchmark is one case.
type benchmark struct {
	name, title string
	// tables are loaded first. The workload runs on the first of them.
	tables   []*table
	workload workload
	// variants starts with the baseline of the case's ratios.
	variants []variant
	link     bool
	// slowness multiplies the run's duration.
	slowness int
	method   *method
	targets  []target
}

// method is a way to measure a case.
type method struct {
	section *section
	measure func(context.Context, *trial) ([]measure, error)
}

// trial is a case while it runs.
type trial struct {
	benchmark
	*lab
	jobs *generator
}

func (b benchmark) execute(ctx context.Context, l *lab) (r result, err error) {
	jobs, err := l.newGenerator(ctx, b.tables[0], b.workload)
	if err != nil {
		return r, err
	}
	r.benchmark = b
	pprof.Do(ctx, pprof.Labels("case", b.name), func(ctx context.Context) {
		r.measures, err = b.method.measure(ctx, &trial{b, l, jobs})
	})
	return r, errors.Join(err, jobs.restore())
}

func (t *trial) budget() time.Duration { return t.duration * time.Duration(max(t.slowness, 1)) }

func (t *trial) route() route {
	if t.link {
		return overLink
	}
	return direct
}

func median[T cmp.Ordered](samples []T) T {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}
