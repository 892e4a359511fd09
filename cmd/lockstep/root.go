package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"sync"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
)

// commands holds the constructor that each command's file adds in its init.
var commands []func(*app) *cobra.Command

// app is what the commands share: the global flags and the output.
type app struct {
	stdout, stderr io.Writer
	dsnFlag        string
	json           bool

	// screen keeps a result and a redrawn bar apart, where workers send both.
	screen sync.Mutex
	bar    *progressbar.ProgressBar // the one on screen
}

func newRootCommand(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "lockstep",
		Short: "Fill, check and mend the sink of an application that uses the lockstep driver",
		Long: `Fill, check and mend the sink of an application that uses the lockstep driver.

Give it the application's own DSN, with the same plugin and tables:

  export LOCKSTEP_DSN='app:secret@tcp(db:3306)/shop?config=lockstep.yaml'

Exit codes: 0 when all is well, 1 when verify finds differences, 2 on an error.`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see \"%s --help\"", err, command.CommandPath())
	})
	// The variable is not the flag's default, which --help would print with its password.
	root.PersistentFlags().StringVar(&a.dsnFlag, "dsn", "", "the application's DSN (default $LOCKSTEP_DSN)")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print results as JSON, one object a line")
	for _, newCommand := range commands {
		root.AddCommand(newCommand(a))
	}
	return root
}

// dsn returns the application's DSN.
func (a *app) dsn() (string, error) {
	dsn := cmp.Or(a.dsnFlag, os.Getenv("LOCKSTEP_DSN"))
	if dsn == "" {
		return "", errors.New("no DSN: pass the application's with --dsn, or set LOCKSTEP_DSN")
	}
	return dsn, nil
}

// print writes one result to standard output: value under --json, or else the text and a newline.
func (a *app) print(value any, format string, args ...any) error {
	a.screen.Lock()
	defer a.screen.Unlock()
	if a.bar != nil {
		_ = a.bar.Clear() // it returns at its next update
	}
	if a.json {
		encoder := json.NewEncoder(a.stdout)
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	}
	_, err := fmt.Fprintf(a.stdout, format+"\n", args...)
	return err
}
