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
	"syscall"
	"time"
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
}

func main() {
	var o options
	flag.StringVar(&o.cases, "cases", ".*", "run the cases whose whole name matches this `regexp`")
	flag.BoolVar(&o.list, "list", false, "list the cases and exit")
	flag.DurationVar(&o.duration, "duration", 3*time.Second, "time for each case; slow cases take a multiple")
	flag.IntVar(&o.rows, "rows", 1_000_000, "rows in the main table; the others are in proportion")
	flag.StringVar(&o.database, "database", "", "keep the tables in the database of this `name`, for the next run")
	flag.BoolVar(&o.loopback, "loopback", false, "leave the link out of every case")
	flag.StringVar(&o.only, "only", "", "run just the variant of this `name`, for a clean profile")
	flag.StringVar(&o.cpuProfile, "cpuprofile", "", "write a CPU profile, labelled by case, to this `file`")
	flag.StringVar(&o.allocProfile, "allocprofile", "", "write every allocation of the counted transactions to this `file`")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, out io.Writer) (err error) {
	chosen, err := choose(o.cases)
	if err != nil {
		return err
	}
	if o.list {
		for _, b := range chosen {
			fmt.Fprintf(out, "%-18s %s\n", b.name, b.title)
		}
		return nil
	}
	if o.rows < minRows || o.duration <= 0 {
		return fmt.Errorf("-rows must be at least %d, and -duration positive", minRows)
	}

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

	stopProfiles, err := startProfiles(o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stopProfiles()) }()
	var failures []error
	for _, b := range chosen {
		b.link = b.link && !o.loopback
		r, err := b.execute(ctx, l)
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			fmt.Fprintf(out, "\n%s failed: %v\n", b.name, err)
			failures = append(failures, fmt.Errorf("%s: %w", b.name, err))
			continue
		}
		r.print(out)
	}
	return errors.Join(failures...)
}

func choose(pattern string) ([]benchmark, error) {
	names, err := regexp.Compile("^(?:" + pattern + ")$")
	if err != nil {
		return nil, fmt.Errorf("-cases: %w", err)
	}
	chosen := slices.DeleteFunc(benchmarks(), func(b benchmark) bool { return !names.MatchString(b.name) })
	if len(chosen) == 0 {
		return nil, fmt.Errorf("no case matches %q; -list shows them", pattern)
	}
	return chosen, nil
}
