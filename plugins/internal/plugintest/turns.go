package plugintest

import (
	"slices"
	"testing"
	"time"
)

// TakeTurns times each way once in every round, so that all meet the same noise,
// and reports each one's median for one of the operations that a turn makes.
func TakeTurns(b *testing.B, operations int, ways map[string]func()) {
	times := map[string][]time.Duration{}
	for b.Loop() {
		for name, turn := range ways {
			began := time.Now()
			turn()
			times[name] = append(times[name], time.Since(began))
		}
	}
	b.ReportMetric(0, "ns/op")
	for name, all := range times {
		slices.Sort(all)
		b.ReportMetric(float64(all[len(all)/2])/float64(operations), name+"-ns")
	}
}
