package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// The paths are from this folder, where "make bench" runs.
const (
	pagePath  = "../docs/performance.md"
	chartPath = "chart.svg"

	startMarker = "<!-- results: written by the command below -->\n"
	endMarker   = "<!-- end of results -->\n"
)

// readPage returns the page's text around its results.
func readPage() (head, tail string, err error) {
	page, err := os.ReadFile(pagePath)
	if err != nil {
		return "", "", fmt.Errorf("-write must run in the bench folder: %w", err)
	}
	head, rest, _ := strings.Cut(string(page), startMarker)
	_, tail, found := strings.Cut(rest, endMarker)
	if !found {
		return "", "", fmt.Errorf("%s lacks the lines %q and %q", pagePath, startMarker, endMarker)
	}
	return head + startMarker, endMarker + tail, nil
}

// writePage replaces the page's results and its chart.
func writePage(setting string, results []result) error {
	head, tail, err := readPage()
	if err != nil {
		return err
	}
	const picture = "\n![lockstep's time and throughput, as multiples of each case's baseline](../bench/" + chartPath + ")\n"
	return errors.Join(
		os.WriteFile(pagePath, []byte(head+"\n"+setting+picture+tables(results)+"\n"+tail), 0o644),
		os.WriteFile(chartPath, []byte(chart(results)), 0o644),
	)
}

// command returns the command that repeats the run.
func (o options) command() string {
	args := "-write"
	if o.rows != defaultRows {
		args += fmt.Sprint(" -rows ", o.rows)
	}
	if o.duration != defaultDuration {
		args += fmt.Sprint(" -duration ", o.duration)
	}
	return "make bench ARGS='" + args + "'"
}

// describe returns the command, hardware and servers as Markdown.
func (l *lab) describe(ctx context.Context, load string, delay time.Duration) (string, error) {
	var version string
	var bufferPool, flushLog, syncBinlog int64
	if err := l.db.QueryRowContext(ctx, "SELECT VERSION(), @@innodb_buffer_pool_size, @@innodb_flush_log_at_trx_commit, @@sync_binlog").
		Scan(&version, &bufferPool, &flushLog, &syncBinlog); err != nil {
		return "", err
	}
	servers := fmt.Sprintf("MySQL %s (buffer pool of %d MiB, `innodb_flush_log_at_trx_commit=%d`, `sync_binlog=%d`)",
		version, bufferPool>>20, flushLog, syncBinlog)
	for _, open := range []openStore{openIndex, openCollection} {
		s, err := open(mirrored)
		if err != nil {
			return "", err
		}
		version, err := s.version(ctx)
		if err := errors.Join(err, s.drop()); err != nil {
			return "", err
		}
		servers += ", " + version
	}
	kibibytes, _ := strconv.ParseFloat(fromProc("meminfo", `MemTotal:\s*(\d+)`), 64)
	return fmt.Sprintf("- **Command:** `%s`, on %s\n"+
		"- **Machine:** %d cores (%s), %.0f GiB, %s/%s, %s; load average before the run: %s\n"+
		"- **Servers:** %s\n"+
		"- **Main table:** %s rows\n"+
		"- **Link:** adds %s to the median round trip\n",
		l.command(), time.Now().UTC().Format(time.DateOnly),
		runtime.NumCPU(), fromProc("cpuinfo", `model name\s*: (.*)`), kibibytes/(1<<20), runtime.GOOS, runtime.GOARCH, runtime.Version(), load,
		servers, formatCount(float64(l.rows)), formatTime(delay)), nil
}

func loadAverage() string { return fromProc("loadavg", `(\S+)`) }

// fromProc returns the pattern's group from one of Linux's files about the machine.
func fromProc(name, pattern string) string {
	text, _ := os.ReadFile("/proc/" + name)
	if match := regexp.MustCompile(pattern).FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return "unknown"
}
