package main

import (
	"context"
	"database/sql"
	"encoding/xml"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lockstep-sql/lockstep/internal/testserver"
)

// smallLab has tables too small for any figure to mean something.
func smallLab(t *testing.T) *lab {
	t.Helper()
	database := testserver.MySQL(t)
	if database.IsMariaDB(t) {
		t.Skip("the benchmark is for MySQL")
	}
	l, err := openLab(t.Context(), options{rows: 5000, duration: time.Millisecond, database: database.Name})
	if err != nil {
		t.Fatal(err)
	}
	l.turns = 1
	t.Cleanup(func() { _ = l.close() })
	return l
}

func TestEveryCaseDoesItsWork(t *testing.T) {
	l := smallLab(t)
	for _, b := range benchmarks(l.rows) {
		t.Run(b.name, func(t *testing.T) {
			switch {
			case b.name == "update-10k":
				t.Skip("larger than the table")
			case strings.Contains(b.name, "mongo"):
				testserver.Env(t, "LOCKSTEP_TEST_MONGO")
			case strings.Contains(b.name, "search"):
				testserver.Env(t, "LOCKSTEP_TEST_ELASTICSEARCH")
			}
			if err := l.load(t.Context(), b.tables); err != nil {
				t.Fatal(err)
			}
			r, err := b.execute(t.Context(), l)
			if err != nil {
				t.Fatal(err)
			}
			for _, v := range b.variants {
				if ratio := r.ratio(v.name); !(ratio > 0) {
					t.Errorf("%s has the ratio %v", v.name, ratio)
				}
			}
			if !strings.Contains(tables([]result{r}), r.label()) {
				t.Error("the tables leave the case out")
			}
		})
	}
}

func TestSkippedWorkFailsTheCase(t *testing.T) {
	l := smallLab(t)
	if err := l.load(t.Context(), []*table{orders, mirrored}); err != nil {
		t.Fatal(err)
	}
	rollsBack := func(db *sql.DB) (func(*job) error, error) {
		return func(j *job) error {
			tx, err := db.Begin()
			if err != nil {
				return err
			}
			defer tx.Rollback()
			return j.run(tx)
		}, nil
	}
	missesItsRow := func(g *generator) []statement { return []statement{g.update(byKey(int64(-1)), 1)} }
	for complaint, b := range map[string]benchmark{
		"found 0 rows afterwards": {tables: []*table{orders}, workload: updateOne, variants: drivers(rollsBack)},
		"affected 0 rows":         {tables: []*table{orders}, workload: missesItsRow, variants: drivers(inTransaction)},
		// The counting sink does not follow this table.
		"the sink got 0 changes": {tables: []*table{mirrored}, workload: updateOne, variants: drivers(inTransaction)},
	} {
		b.method = latency
		if _, err := b.execute(t.Context(), l); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("got %v, want %q", err, complaint)
		}
	}
}

func TestWritePageReplacesOnlyTheResults(t *testing.T) {
	root := t.TempDir()
	if err := os.CopyFS(filepath.Join(root, "docs"), os.DirFS("../docs")); err != nil {
		t.Fatal(err)
	}
	t.Chdir(filepath.Join(root, "docs")) // as deep as the bench folder
	head, tail, err := readPage()
	if err != nil {
		t.Fatal(err)
	}
	r := result{
		benchmark{title: "A <case>", method: latency, targets: []target{timeAtMost(1.25), allocationsAtMost(100)}},
		[]measure{
			{variant: plainName, time: 2 * time.Millisecond, roundTrips: 4, allocations: 24},
			{variant: lockstepName, time: 3 * time.Millisecond, roundTrips: 3, allocations: 100},
		},
	}
	rates := result{benchmark{title: "Rates", method: throughput}, []measure{{variant: "dual write", rate: 100}, {variant: lockstepName, rate: 400}}}
	for _, setting := range []string{"first setting", "second setting"} {
		if err := writePage(setting, []result{r, rates}); err != nil {
			t.Fatal(err)
		}
	}
	page, _ := os.ReadFile(pagePath)
	results, keptHead := strings.CutPrefix(string(page), head)
	results, keptTail := strings.CutSuffix(results, tail)
	if !keptHead || !keptTail || strings.Contains(results, "first setting") {
		t.Errorf("the page is now:\n%s", page)
	}
	for _, want := range []string{"| 1.50× | **missed** |", "| 100 | met |", "| 2 ms (4) |", "| **1.50×** (3) | 24; 100 |"} {
		if !strings.Contains(results, want) {
			t.Errorf("%q is not in:\n%s", want, results)
		}
	}
	var drawn struct {
		Text []string `xml:"text"`
	}
	svg, _ := os.ReadFile(chartPath)
	if err := xml.Unmarshal(svg, &drawn); err != nil || !strings.Contains(strings.Join(drawn.Text, "|"), "A <case>|1.50×") {
		t.Errorf("the chart has the texts %q, error %v", drawn.Text, err)
	}
	if fullBar := fmt.Sprintf(`width="%d.0" height="12"`, plotWidth); !strings.Contains(string(svg), fullBar) {
		t.Errorf("the ratio of 4 does not fill its axis:\n%s", svg)
	}
}

func TestBadOptions(t *testing.T) {
	for complaint, o := range map[string]options{
		"no case matches": {cases: "updat"},
		"-cases:":         {cases: "("},
		"-rows must be":   {cases: everyCase, rows: 10, duration: time.Second},
		"must begin with": {cases: everyCase, rows: minRows, duration: time.Second, database: "shop"},
		"a whole run":     {cases: "update", rows: minRows, duration: time.Second, write: true},
	} {
		if err := run(context.Background(), o, io.Discard); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("got %v, want %q", err, complaint)
		}
	}
}
