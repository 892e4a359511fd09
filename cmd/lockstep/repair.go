package main

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/lockstep-sql/lockstep/driver"
)

func init() { commands = append(commands, newRepairCommand) }

func newRepairCommand(a *app) *cobra.Command {
	var (
		options driver.RepairOptions
		discard []string
	)
	command := &cobra.Command{
		Use:   "repair",
		Short: "Drain the journal now",
		Long: `Send the sink what MySQL holds for every key that the journal names. A running
application does this by itself; use the command when none is running.

Each intent is repaired at once, and again three sink time-outs later in case a
request that timed out lands late. It exits 2 if any intent stays parked.`,
		Example: "  lockstep repair\n  lockstep repair --discard 1799101241014991",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			for _, text := range discard {
				id, err := strconv.ParseUint(text, 10, 64)
				if err != nil {
					return fmt.Errorf("--discard takes the id of an intent, as status prints it, and not %q", text)
				}
				options.Discard = append(options.Discard, id)
			}
			return a.operate(func(c *driver.Connector) error {
				_ = a.progress("repairing, then waiting for the second repair", -1).RenderBlank()
				result, err := c.Repair(command.Context(), options)
				if err != nil {
					return err
				}
				return a.printRepaired(result)
			})
		},
	}
	command.Flags().BoolVar(&options.NoWait, "no-wait", false, "leave the second repair to a running application")
	command.Flags().StringSliceVar(&discard, "discard", nil, "delete the intents with these `ids` unrepaired; each must be parked or of another sink")
	return command
}

func (a *app) printRepaired(result driver.Repaired) error {
	a.endProgress()
	text := fmt.Sprintf("%d rows sent to the sink; %d intents discarded, %d parked", result.Rows, result.Discarded, len(result.Parked))
	for _, intent := range result.Parked {
		text += fmt.Sprintf("\n%s is parked: %s", intent, intent.Reason)
	}
	if err := a.print(result, "%s", text); err != nil || len(result.Parked) == 0 {
		return err
	}
	return errors.New("parked intents remain: remove their cause, or drop them with --discard and run verify --fix")
}
