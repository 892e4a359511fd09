// Command lockstep is the operator's tool. It fills, checks and mends the sink
// of an application that uses the lockstep driver, and takes that application's
// DSN from --dsn or LOCKSTEP_DSN. Run "lockstep --help" for the commands.
//
// It exits 0 when all is well, 1 when verify finds differences, and 2 on an error.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

const (
	exitOK = iota
	exitDifferences
	exitError
)

// errDifferences ends a verify whose report has already been printed.
var errDifferences = errors.New("the sink differs from MySQL")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second Ctrl-C ends the process at once. The pause is for senders such as
	// timeout(1), which signal both the process and its group.
	context.AfterFunc(ctx, func() { time.AfterFunc(250*time.Millisecond, stop) })
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// run executes a command line and returns its exit code.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	a := &app{stdout: stdout, stderr: stderr}
	root := newRootCommand(a)
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	a.endProgress()
	switch {
	case err == nil:
		return exitOK
	case errors.Is(err, errDifferences):
		return exitDifferences
	}
	message := strings.TrimPrefix(err.Error(), "lockstep: ")
	if ctx.Err() != nil {
		message = "interrupted: " + message
	}
	_, _ = fmt.Fprintln(stderr, "lockstep:", message)
	return exitError
}
