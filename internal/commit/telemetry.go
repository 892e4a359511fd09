package commit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/lockstep-sql/lockstep/sync"
)

const scope = "github.com/lockstep-sql/lockstep"

var syncSpans = [...]string{sync.Commit: "lockstep.sync", sync.Undo: "lockstep.undo", sync.Repair: "lockstep.sync"}

// telemetry reports to OpenTelemetry. Unused, it allocates nothing for a commit:
// counters are read from Stats when they are collected, and no span is started.
type telemetry struct {
	// tracer is nil unless a provider was given.
	tracer       trace.Tracer
	sink         attribute.KeyValue
	syncDuration metric.Float64Histogram
	byCause      [len(syncSpans)][]metric.RecordOption
	registration metric.Registration
}

func newTelemetry(opts Options, sink string, stats func() Stats) (*telemetry, error) {
	t := &telemetry{sink: attribute.String("lockstep.sink", sink)}
	if opts.TracerProvider != nil {
		t.tracer = opts.TracerProvider.Tracer(scope)
	}
	for _, cause := range []sync.Cause{sync.Commit, sync.Undo, sync.Repair} {
		t.byCause[cause] = []metric.RecordOption{metric.WithAttributes(t.sink, attribute.Stringer("lockstep.cause", cause))}
	}
	if opts.MeterProvider == nil {
		opts.MeterProvider = otel.GetMeterProvider()
	}
	if err := t.registerMetrics(opts.MeterProvider.Meter(scope), stats); err != nil {
		return nil, fmt.Errorf("lockstep: registering metrics: %w", err)
	}
	return t, nil
}

var counterMetrics = []struct {
	name, unit, description string
	value                   func(Stats) uint64
}{
	{"lockstep.commits", "{transaction}", "Transactions that reached the sink and committed.", func(s Stats) uint64 { return s.Commits }},
	{"lockstep.refusals", "{transaction}", "Transactions rolled back because a plugin failed.", func(s Stats) uint64 { return s.Refusals }},
	{"lockstep.unknown_outcomes", "{transaction}", "Transactions whose COMMIT failed or got no answer.", func(s Stats) uint64 { return s.UnknownOutcomes }},
	{"lockstep.undos", "{batch}", "Undo batches sent.", func(s Stats) uint64 { return s.Undos }},
	{"lockstep.undo_failures", "{batch}", "Undo batches that failed.", func(s Stats) uint64 { return s.UndoFailures }},
	{"lockstep.after_commit_failures", "{batch}", "After-commit steps that failed.", func(s Stats) uint64 { return s.AfterCommitFailures }},
	{"lockstep.repairs", "{batch}", "Repair batches that succeeded.", func(s Stats) uint64 { return s.Repairs }},
	{"lockstep.repaired_rows", "{row}", "Changes in the repair batches that succeeded.", func(s Stats) uint64 { return s.RepairedRows }},
	{"lockstep.repair_failures", "{batch}", "Repair batches that failed.", func(s Stats) uint64 { return s.RepairFailures }},
}

var gaugeMetrics = []struct {
	name, unit, description string
	value                   func(Stats) float64
}{
	{"lockstep.intents.open", "{intent}", "Intents in flight or waiting for repair.", func(s Stats) float64 { return float64(s.OpenIntents) }},
	{"lockstep.intents.parked", "{intent}", "Intents that cannot be repaired.", func(s Stats) float64 { return float64(s.ParkedIntents) }},
	{"lockstep.intents.oldest_age", "s", "The age of the oldest intent.", func(s Stats) float64 { return s.OldestIntentAge.Seconds() }},
}

func (t *telemetry) registerMetrics(meter metric.Meter, stats func() Stats) (err error) {
	t.syncDuration, err = meter.Float64Histogram("lockstep.sync.duration", metric.WithUnit("s"),
		metric.WithDescription("The time that the plugin took over a batch."),
		metric.WithExplicitBucketBoundaries(.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10))
	var (
		all      []metric.Observable
		counters []metric.Int64ObservableCounter
		gauges   []metric.Float64ObservableGauge
	)
	for _, m := range counterMetrics {
		counter, createErr := meter.Int64ObservableCounter(m.name, metric.WithUnit(m.unit), metric.WithDescription(m.description))
		all, counters, err = append(all, counter), append(counters, counter), errors.Join(err, createErr)
	}
	for _, m := range gaugeMetrics {
		gauge, createErr := meter.Float64ObservableGauge(m.name, metric.WithUnit(m.unit), metric.WithDescription(m.description))
		all, gauges, err = append(all, gauge), append(gauges, gauge), errors.Join(err, createErr)
	}
	if err != nil {
		return err
	}
	labels := metric.WithAttributes(t.sink)
	t.registration, err = meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		snapshot := stats()
		for i, m := range counterMetrics {
			o.ObserveInt64(counters[i], int64(m.value(snapshot)), labels)
		}
		for i, m := range gaugeMetrics {
			o.ObserveFloat64(gauges[i], m.value(snapshot), labels)
		}
		return nil
	}, all...)
	return err
}

func (t *telemetry) close() error { return t.registration.Unregister() }

func (t *telemetry) recordSync(ctx context.Context, cause sync.Cause, took time.Duration) {
	t.syncDuration.Record(ctx, took.Seconds(), t.byCause[cause]...)
}

// span is a trace.Span, or nothing.
type span struct{ inner trace.Span }

func (t *telemetry) start(ctx context.Context, name string, changes int) (context.Context, span) {
	tracer := t.tracer
	if tracer == nil {
		parent := trace.SpanFromContext(ctx)
		if !parent.IsRecording() {
			return ctx, span{}
		}
		tracer = parent.TracerProvider().Tracer(scope)
	}
	ctx, inner := tracer.Start(ctx, name, trace.WithAttributes(t.sink, attribute.Int("lockstep.changes", changes)))
	return ctx, span{inner}
}

func (s span) end(err error) {
	if s.inner == nil {
		return
	}
	if err != nil {
		s.inner.SetStatus(codes.Error, describe(err))
	}
	s.inner.End()
}
