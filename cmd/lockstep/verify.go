package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/sync"
)

func init() { commands = append(commands, newVerifyCommand) }

func newVerifyCommand(a *app) *cobra.Command {
	var options driver.VerifyOptions
	command := &cobra.Command{
		Use:   "verify [TABLE...]",
		Short: "Compare the sink with MySQL, and mend it with --fix",
		Long: `Compare the content of every row with the sink's copy, and list the documents
that are missing, extra or different. Writes in flight raise no alarm, and
documents that lockstep did not write are never extra.

It exits 1 if differences remain, and 0 if there were none or --fix mended all.`,
		Example: "  lockstep verify\n  lockstep verify users --fix --json",
		RunE: func(command *cobra.Command, _ []string) error {
			return a.operate(func(c *driver.Connector) error {
				fanOut := len(sync.Members(c.Plugin())) > 1
				options.Report = func(d driver.Difference) error { return a.printDifference(d, fanOut, options.Fix) }
				total, err := c.Verify(command.Context(), options)
				if err != nil {
					return err
				}
				return a.printVerified(total, options.Fix)
			})
		},
	}
	command.Flags().BoolVar(&options.Fix, "fix", false, "mend each difference from MySQL")
	return a.sweepFlags(command, &options.Options)
}

func (a *app) printDifference(d driver.Difference, nameSink, fix bool) error {
	line := fmt.Sprintf("%-9s %s %q", d.Problem, d.Table, d.ID)
	if nameSink {
		line += " in " + d.Sink
	}
	if len(d.Fields) > 0 {
		line += ": " + strings.Join(d.Fields, ", ")
	}
	if d.Fixed {
		line += " (fixed)"
	} else if fix {
		line += " (not fixed: the sink kept its document)"
	}
	return a.print(d, "%s", line)
}

func (a *app) printVerified(total driver.Verified, fix bool) error {
	a.endProgress()
	line := fmt.Sprintf("%d rows checked: %d missing, %d extra, %d different", total.Rows, total.Missing, total.Extra, total.Different)
	if fix {
		line += fmt.Sprintf("; %d fixed", total.Fixed)
	}
	if len(total.Unchecked) > 0 {
		line += "\nnot checked, as they cannot be read back: " + strings.Join(total.Unchecked, ", ")
	}
	if err := a.print(total, "%s", line); err != nil || total.Remaining() == 0 {
		return err
	}
	return errDifferences
}
