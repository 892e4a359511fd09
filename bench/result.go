package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// measure is one variant's figures. Those that its method does not take are zero.
type measure struct {
	variant string
	samples int
	// time is the median of a job.
	time time.Duration
	// rate is the median of transactions or rows a second.
	rate        float64
	roundTrips  float64
	allocations uint64
	// peakHeap is the heap's growth during a transaction of so many rows.
	peakHeap uint64
	rows     int64
	// misses counts searches that did not find their row, and lag is the median time until one did.
	misses int
	lag    time.Duration
}

// result is a case with its measures, the baseline first.
type result struct {
	benchmark
	measures []measure
}

func (r result) of(variant string) (measure, bool) {
	for _, m := range r.measures {
		if m.variant == variant {
			return m, true
		}
	}
	return measure{}, false
}

// over returns m's rate or time as a multiple of the baseline's.
func (m measure) over(baseline measure) float64 {
	if m.rate != 0 {
		return m.rate / baseline.rate
	}
	return float64(m.time) / float64(baseline.time)
}

func (r result) label() string {
	if r.link {
		return r.title + " (link)"
	}
	return r.title
}

func (r result) print(out io.Writer) {
	fmt.Fprintf(out, "\n%s: %s\n", r.name, r.label())
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, m := range r.measures {
		cells := []string{m.variant, m.figure(), formatRatio(m.over(r.measures[0])), fmt.Sprint("n=", m.samples)}
		if m.roundTrips != 0 {
			cells = append(cells, formatTrips(m.roundTrips)+" round trips")
		}
		if m.allocations != 0 {
			cells = append(cells, formatCount(float64(m.allocations))+" allocations")
		}
		if m.peakHeap != 0 {
			cells = append(cells, formatBytes(m.peakHeap)+" of heap")
		}
		if r.method.section == searchSection {
			cells = append(cells, m.formatMisses()+" missed", unlessZero(m.lag, formatTime))
		}
		fmt.Fprintln(w, "  "+strings.Join(cells, "\t"))
	}
	_ = w.Flush()
	for _, v := range r.verdicts() {
		fmt.Fprintf(out, "  target %s: %s, %s\n", v.goal, v.figure, v.word())
	}
}

func (m measure) figure() string {
	if m.rate != 0 {
		return formatCount(m.rate) + "/s"
	}
	return formatTime(m.time)
}

func (m measure) formatMisses() string {
	return formatCount(float64(m.misses)) + " of " + formatCount(float64(m.samples))
}

func formatBytes(n uint64) string { return fmt.Sprintf("%.1f MB", float64(n)/1e6) }

func formatTime(d time.Duration) string {
	switch {
	case d < time.Millisecond:
		return fmt.Sprintf("%d µs", d.Microseconds())
	case d < 999*time.Millisecond:
		return fmt.Sprintf("%.3g ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%.3g s", d.Seconds())
}

func formatRatio(ratio float64) string { return fmt.Sprintf("%.2f×", ratio) }

func formatTrips(trips float64) string {
	return strings.TrimSuffix(strconv.FormatFloat(trips, 'f', 1, 64), ".0")
}

func formatCount(n float64) string { return message.NewPrinter(language.English).Sprintf("%.0f", n) }
