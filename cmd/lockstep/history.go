package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lockstep-sql/lockstep/plugins/audit"
)

func init() { commands = append(commands, newHistoryCommand) }

// shownRunes is how much of a value is printed without --full.
const shownRunes = 200

type historyCommand struct {
	*app
	full bool
}

func newHistoryCommand(a *app) *cobra.Command {
	history := &historyCommand{app: a}
	command := &cobra.Command{
		Use:   "history TABLE KEY...",
		Short: "Print who changed a row, from the audit trail",
		Long: `Print who changed a row, and how, from the audit trail. The oldest change is first.

TABLE may be SCHEMA.TABLE. Give one KEY for each column of the key, spelt as it is
stored: letter case counts, bytes are in hexadecimal and a TIMESTAMP in RFC 3339.`,
		Example: "  lockstep history users 7\n  lockstep history order_lines 1042 3\n  lockstep history readings -- -5",
		Args:    cobra.MinimumNArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			return history.run(command.Context(), args[0], args[1:])
		},
	}
	command.Flags().BoolVar(&history.full, "full", false, "print long values whole")
	return command
}

func (c *historyCommand) run(ctx context.Context, table string, key []string) error {
	db, err := c.openPlain()
	if err != nil {
		return err
	}
	defer db.Close()
	row := audit.Row{Table: table}
	if schema, name, qualified := strings.Cut(table, "."); qualified {
		row.Schema, row.Table = schema, name
	}
	for _, part := range key {
		row.Key = append(row.Key, part)
	}
	found := false
	for entry, err := range audit.History(ctx, db, row) {
		if err == nil {
			err = c.print(entry, "%s", c.describe(entry))
		}
		if err != nil {
			return err
		}
		found = true
	}
	if !found {
		_, err = fmt.Fprintf(c.stderr, "no history for this key of %s; the table and the key must be spelt as they are stored\n", table)
	}
	return err
}

func (c *historyCommand) describe(entry audit.Entry) string {
	text := entry.Time.Format("2006-01-02 15:04:05.000000 UTC  ") + entry.Operation
	if entry.Actor != "" {
		text += " by " + strconv.Quote(entry.Actor)
	}
	if entry.RequestID != "" {
		text += " in request " + strconv.Quote(entry.RequestID)
	}
	for _, field := range entry.Fields {
		switch {
		case field.Old == nil:
			text += fmt.Sprintf("\n  + %s: %s", field.Column, c.value(field.New))
		case field.New == nil:
			text += fmt.Sprintf("\n  - %s: %s", field.Column, c.value(field.Old))
		default:
			text += fmt.Sprintf("\n  ~ %s: %s -> %s", field.Column, c.value(field.Old), c.value(field.New))
		}
	}
	return text
}

// value quotes text, so that a row's contents cannot pass for an entry or steer the terminal.
func (c *historyCommand) value(raw json.RawMessage) string {
	var text string
	if string(raw) == "null" {
		return "NULL"
	} else if json.Unmarshal(raw, &text) != nil {
		return string(raw) // a number
	}
	if runes := []rune(text); len(runes) > shownRunes && !c.full {
		return fmt.Sprintf("%q... (%d characters)", string(runes[:shownRunes]), len(runes))
	}
	return strconv.Quote(text)
}
