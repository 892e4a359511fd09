package main

import (
	"github.com/spf13/cobra"

	"github.com/lockstep-sql/lockstep/driver"
)

func init() { commands = append(commands, newReindexCommand) }

func newReindexCommand(a *app) *cobra.Command {
	var options driver.AdminOptions
	return a.sweepFlags(&cobra.Command{
		Use:   "reindex [TABLE...]",
		Short: "Build a new index beside live writes, and swap it in",
		Long: `Build a new index with the present mapping, beside live writes, and move the
alias to it. The index is filled from every table that shares it. Searches use
the old index until the swap, and go on doing so if the run fails.`,
		Example: "  lockstep reindex users",
		RunE: func(command *cobra.Command, _ []string) error {
			return a.operate(func(c *driver.Connector) error { return a.printCopied(c.Reindex(command.Context(), options)) })
		},
	}, &options)
}
