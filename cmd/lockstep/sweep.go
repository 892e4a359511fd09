package main

import (
	"github.com/spf13/cobra"

	"github.com/lockstep-sql/lockstep/driver"
	"github.com/lockstep-sql/lockstep/internal/admin"
)

const tablesHelp = `

A TABLE is table or schema.table, with * for any run of characters. With none,
every synced table is taken.`

// sweepFlags gives a command that goes through tables its arguments, flags and progress bar.
func (a *app) sweepFlags(command *cobra.Command, options *driver.AdminOptions) *cobra.Command {
	flags := command.Flags()
	flags.IntVar(&options.Workers, "workers", admin.DefaultWorkers, "chunks in flight")
	flags.IntVar(&options.ChunkRows, "chunk", admin.DefaultChunkRows, "most rows in a chunk")
	flags.IntVar(&options.RowsPerSecond, "rate", 0, "most rows a second (default: no limit)")
	command.Long += tablesHelp
	command.PreRun = func(_ *cobra.Command, tables []string) { options.Tables = tables }

	var shown string
	options.Progress = func(p driver.Progress) {
		a.screen.Lock()
		defer a.screen.Unlock()
		// The estimate may be too low, and a full bar would vanish.
		total := max(p.Estimate, p.Rows+p.Rows/100+1)
		if description := p.Step + " " + p.Table; description != shown {
			shown = description
			a.progress(description, total)
		}
		if total > a.bar.GetMax64() {
			a.bar.ChangeMax64(total)
		}
		_ = a.bar.Set64(p.Rows) // only the drawing can fail
	}
	return command
}

// printCopied prints the tables that are done, and then passes on the run's error.
func (a *app) printCopied(copied []driver.Copied, err error) error {
	a.endProgress()
	for _, c := range copied {
		note := ""
		if c.Resumed {
			note = ", after those of an earlier run"
		}
		if err := a.print(c, "%s: %d rows copied to %s%s", c.Table, c.Rows, c.Target, note); err != nil {
			return err
		}
	}
	return err
}
