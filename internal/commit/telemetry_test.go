package commit

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/lockstep-sql/lockstep/sync"
)

func TestSpans(t *testing.T) {
	for _, given := range []bool{true, false} {
		t.Run(fmt.Sprint("provider given: ", given), func(t *testing.T) {
			w, recorder := newWorld(t), tracetest.NewSpanRecorder()
			provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
			w.pace.grace = time.Hour
			var opts Options
			ctx := t.Context()
			if given {
				opts.TracerProvider = provider
			} else {
				ctx, _ = provider.Tracer("application").Start(ctx, "request")
			}
			w.sink.onCommit(func(context.Context, *sync.Batch) error { return fmt.Errorf("indexing: %w", errSink) })
			p := w.start(opts)
			if x := p.insert("t", secret, 1); p.Commit(ctx, x, &x.batch) == nil {
				t.Fatal("the commit succeeded")
			}

			var got []string
			spans := recorder.Ended()
			for _, s := range spans {
				got = append(got, fmt.Sprint(s.Name(), " ", s.Parent().Equal(spans[len(spans)-1].SpanContext()), " ", s.Status().Description))
			}
			const failure = "the plugin failed with a *errors.errorString"
			if want := []string{"lockstep.intent true ", "lockstep.sync true " + failure, "lockstep.undo true ", "lockstep.commit false " + failure}; !slices.Equal(got, want) {
				t.Errorf("spans:\n%s", strings.Join(got, "\n"))
			}
		})
	}
}

func TestMetrics(t *testing.T) {
	w, reader := newWorld(t), sdkmetric.NewManualReader()
	w.Exec(t, "CREATE TABLE gone LIKE t")
	w.crash(hasty, "gone", 1)
	w.Exec(t, "DROP TABLE gone")
	w.pace.grace = time.Hour
	p := w.start(Options{MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))})
	must(t, p.commit(p.insert("t", "a", 1)))
	must(t, p.commit(p.insert("t", "a", 2)))
	eventually(t, "the intent is parked", func() bool { return p.Stats().ParkedIntents == 1 })

	var collected metricdata.ResourceMetrics
	must(t, reader.Collect(t.Context(), &collected))
	values := map[string]float64{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			values[m.Name] = float64(data.DataPoints[0].Value)
		case metricdata.Gauge[float64]:
			values[m.Name] = data.DataPoints[0].Value
		case metricdata.Histogram[float64]:
			values[m.Name] = float64(data.DataPoints[0].Count)
		}
	}
	if values["lockstep.commits"] != 2 || values["lockstep.sync.duration"] != 2 || values["lockstep.refusals"] != 0 ||
		values["lockstep.intents.parked"] != 1 || values["lockstep.intents.oldest_age"] <= 0 {
		t.Errorf("metrics %v", values)
	}
}

func TestUnusedTelemetryAllocatesNothing(t *testing.T) {
	unused, err := newTelemetry(Options{}, "sink", func() Stats { return Stats{} })
	must(t, err)
	ctx := t.Context()
	if n := testing.AllocsPerRun(100, func() {
		ctx, span := unused.start(ctx, "lockstep.commit", 1000)
		unused.recordSync(ctx, sync.Commit, 1)
		span.end(nil)
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
	must(t, unused.close())
}
