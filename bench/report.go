package main

import (
	"fmt"
	"strings"
)

// section is one of the page's tables.
type section struct {
	heading string
	columns []string
	// rows returns a result's rows, without the first cell, which names the case.
	rows func(result) [][]string
}

var targetSection = &section{
	"Targets", []string{"Target", "Measured", ""},
	func(r result) (rows [][]string) {
		for _, v := range r.verdicts() {
			word := v.word()
			if !v.met {
				word = "**" + word + "**"
			}
			rows = append(rows, []string{v.goal, v.figure, word})
		}
		return rows
	},
}

var latencySection = &section{
	"One client", []string{"Plain", "`" + interpolatedName + "`", "Textbook", "lockstep", "Allocations: plain; lockstep"},
	func(r result) [][]string {
		plain, _ := r.of(plainName)
		ours, _ := r.of(lockstepName)
		trips := func(m measure) string { return " (" + formatTrips(m.roundTrips) + ")" }
		row := []string{plain.figure() + trips(plain)}
		for _, name := range []string{interpolatedName, textbookName} {
			cell := ""
			if m, ran := r.of(name); ran {
				cell = formatRatio(m.over(plain)) + trips(m)
			}
			row = append(row, cell)
		}
		return [][]string{append(row,
			"**"+formatRatio(ours.over(plain))+"**"+trips(ours),
			formatCount(float64(plain.allocations))+"; "+formatCount(float64(ours.allocations)))}
	},
}

var rateSection = &section{
	"Throughput", []string{"Variant", "Transactions or rows a second", "Ratio", "Round trips"},
	eachVariant(func(m, baseline measure) []string {
		return []string{formatCount(m.rate), formatRatio(m.over(baseline)), unlessZero(m.roundTrips, formatTrips)}
	}),
}

var searchSection = &section{
	"Commit to searchable", []string{"Variant", "Misses", "Median wait after a miss", "Transaction"},
	eachVariant(func(m, _ measure) []string {
		return []string{m.formatMisses(), unlessZero(m.lag, formatTime), m.figure()}
	}),
}

var scaleSection = &section{
	"Large transactions", []string{"Variant", "Time", "Ratio", "Time a row", "Peak heap", "Heap a row"},
	eachVariant(func(m, baseline measure) []string {
		rows := float64(m.rows)
		return []string{
			m.figure(), formatRatio(m.over(baseline)), fmt.Sprintf("%.1f µs", float64(m.time.Microseconds())/rows),
			formatBytes(m.peakHeap), formatCount(float64(m.peakHeap)/rows) + " B",
		}
	}),
}

func eachVariant(cells func(m, baseline measure) []string) func(result) [][]string {
	return func(r result) (rows [][]string) {
		for _, m := range r.measures {
			rows = append(rows, append([]string{m.variant}, cells(m, r.measures[0])...))
		}
		return rows
	}
}

func unlessZero[T comparable](value T, format func(T) string) string {
	var zero T
	if value == zero {
		return ""
	}
	return format(value)
}

// tables returns the results as Markdown.
func tables(results []result) string {
	var page strings.Builder
	line := func(cells ...string) { page.WriteString("| " + strings.Join(cells, " | ") + " |\n") }
	for _, s := range []*section{targetSection, latencySection, rateSection, searchSection, scaleSection} {
		page.WriteString("\n### " + s.heading + "\n\n")
		line(append([]string{"Case"}, s.columns...)...)
		page.WriteString(strings.Repeat("|---", 1+len(s.columns)) + "|\n")
		for _, r := range results {
			if s != targetSection && s != r.method.section {
				continue
			}
			name := r.label()
			for _, row := range s.rows(r) {
				line(append([]string{name}, row...)...)
				name = ""
			}
		}
	}
	return page.String()
}
