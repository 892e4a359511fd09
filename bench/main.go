// Command bench times lockstep beside the plain driver and hand-written
// baselines, on the real servers that the LOCKSTEP_TEST_* variables name.
// docs/performance.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	defaultRows     = 1_000_000
	defaultDuration = 2 * time.Second
	everyCase       = ".*"
)

type options struct {
	cases        string
	list         bool
	duration     time.Duration
	rows         int
	database     string
	loopback     bool
	only         string
	cpuProfile   string
	allocProfile string
	trace        bool
	write        bool
}

func main() {
	var o options
	flag.StringVar(&o.cases, "cases", everyCase, "run the cases whose whole name matches this `regexp`")
	flag.BoolVar(&o.list, "list", false, "list the cases and exit")
	flag.DurationVar(&o.duration, "duration", defaultDuration, "time for each case; slow cases take a multiple")
	flag.IntVar(&o.rows, "rows", defaultRows, "rows in the main table; the others are in proportion")
	flag.StringVar(&o.database, "database", "", "keep the tables in the database of this `name` (bench_…), for the next run")
	flag.BoolVar(&o.loopback, "loopback", false, "leave the link out of every case")
	flag.StringVar(&o.only, "only", "", "run just the variant of this `name`, for a clean profile")
	flag.StringVar(&o.cpuProfile, "cpuprofile", "", "write a CPU profile, labelled by case, to this `file`")
	flag.StringVar(&o.allocProfile, "allocprofile", "", "write every allocation of the counted transactions to this `file`")
	flag.BoolVar(&o.trace, "trace", false, "print the commands that each variant sends for one transaction")
	flag.BoolVar(&o.write, "write", false, "replace the results in docs/performance.md, and its chart")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "bench: unexpected argument %q; -cases chooses cases\n", flag.Arg(0))
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, out io.Writer) (err error) {
	chosen, err := choose(o.cases, o.rows)
	if err != nil {
		return err
	}
	if o.list {
		for _, b := range chosen {
			fmt.Fprintf(out, "%-20s %s\n", b.name, b.title)
		}
		return nil
	}
	if err := o.check(); err != nil {
		return err
	}

	load := loadAverage()
	l, err := openLab(ctx, o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.close()) }()
	for _, b := range chosen {
		if err := l.load(ctx, b.tables); err != nil {
			return err
		}
	}
	delay, err := l.measureLink(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "The link adds %s to a round trip.\n", formatTime(delay))
	if !o.write {
		_, err := l.executeAll(ctx, chosen, out)
		return err
	}
	setting, err := l.describe(ctx, load, delay)
	if err != nil {
		return err
	}
	results, err := l.executeAll(ctx, chosen, out)
	if err != nil {
		return err
	}
	return writePage(setting, results)
}

func (o options) check() error {
	switch {
	case o.rows < minRows || o.duration <= 0:
		return fmt.Errorf("-rows must be at least %d, and -duration positive", minRows)
	case o.database != "" && !strings.HasPrefix(o.database, namePrefix):
		return fmt.Errorf("-database must begin with %s, as tables in it are dropped", namePrefix)
	case !o.write:
		return nil
	case o.cases != everyCase || o.only != "" || o.loopback || o.cpuProfile != "" || o.allocProfile != "":
		return errors.New("-write takes a whole run: leave out -cases, -only, -loopback and the profiles")
	}
	_, _, err := readPage()
	return err
}

// executeAll goes on past a case that fails.
func (l *lab) executeAll(ctx context.Context, chosen []benchmark, out io.Writer) (results []result, err error) {
	stopProfiles, err := startProfiles(l.options)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, stopProfiles()) }()
	var failures []error
	for _, b := range chosen {
		b.link = b.link && !l.loopback
		r, err := b.execute(ctx, l)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		} else if err != nil {
			fmt.Fprintf(out, "\n%s failed: %v\n", b.name, err)
			failures = append(failures, fmt.Errorf("%s: %w", b.name, err))
			continue
		}
		r.print(out)
		results = append(results, r)
	}
	return results, errors.Join(failures...)
}

func choose(pattern string, rows int) ([]benchmark, error) {
	names, err := regexp.Compile("^(?:" + pattern + ")$")
	if err != nil {
		return nil, fmt.Errorf("-cases: %w", err)
	}
	chosen := slices.DeleteFunc(benchmarks(rows), func(b benchmark) bool { return !names.MatchString(b.name) })
	if len(chosen) == 0 {
		return nil, fmt.Errorf("no case matches %q; -list shows them", pattern)
	}
	return chosen, nil
}
