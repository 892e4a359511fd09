package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lockstep-sql/lockstep/driver"
)

func init() { commands = append(commands, newStatusCommand) }

func newStatusCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Check the grants, tables, sink and journal",
		Long: `Check the server, the account's grants, each synced table's key, the constructs
that would make lockstep refuse a write, the sink and the journal. Run it before
adopting lockstep, and whenever something seems wrong.

It exits 2 if a check fails. Warnings do not change the exit code.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.operate(func(c *driver.Connector) error {
				status := c.Status(command.Context())
				lines := make([]string, len(status.Checks))
				for i, check := range status.Checks {
					lines[i] = fmt.Sprintf("%-7s  %-8s  %s", check.Level, check.Topic, check.Detail)
				}
				if err := a.print(status, "%s", strings.Join(lines, "\n")); err != nil || status.Healthy {
					return err
				}
				return errors.New("a check has failed")
			})
		},
	}
}
