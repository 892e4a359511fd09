package main

import (
	"github.com/spf13/cobra"

	"github.com/lockstep-sql/lockstep/driver"
)

func init() { commands = append(commands, newBackfillCommand) }

func newBackfillCommand(a *app) *cobra.Command {
	var options driver.BackfillOptions
	command := &cobra.Command{
		Use:   "backfill [TABLE...]",
		Short: "Copy existing rows to the sink, beside live writes",
		Long: `Copy existing rows to the sink, a chunk of keys at a time, beside live writes.
It never overwrites a newer value or revives a deleted row. Run it once every
instance of the application writes through lockstep.

A run that is interrupted, or fails, is resumed by the next one.`,
		Example: "  lockstep backfill\n  lockstep backfill users 't_order_*' --rate 5000",
		RunE: func(command *cobra.Command, _ []string) error {
			return a.operate(func(c *driver.Connector) error { return a.printCopied(c.Backfill(command.Context(), options)) })
		},
	}
	command.Flags().BoolVar(&options.Restart, "restart", false, "start from the first row, whatever an earlier run has copied")
	return a.sweepFlags(command, &options.Options)
}
