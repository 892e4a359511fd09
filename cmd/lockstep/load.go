package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-sql-driver/mysql"
	"github.com/spf13/cobra"

	"github.com/lockstep-sql/lockstep/basefile"
	"github.com/lockstep-sql/lockstep/driver"
)

func init() { commands = append(commands, newLoadCommand) }

type loadCommand struct {
	*app
	options   basefile.Options
	separator string
	dryRun    bool
}

func newLoadCommand(a *app) *cobra.Command {
	load := &loadCommand{app: a}
	command := &cobra.Command{
		Use:   "load FILE...",
		Short: "Load basefiles into MySQL, and into the sink if the DSN has one",
		Long: `Load basefiles into MySQL, and into the sink if the DSN has one.

A file is named {db}#{table}#{date}#{key count}#{erase}#{description}.{ext}, and
starts with a header of [!]name[:TYPE] for each column. What the table lacks is
created, and the rows are upserted. Each file is one transaction, and the first
that fails ends the run. A file's before_command and after_command run as SQL.`,
		Example: "  lockstep load --dry-run 'shop#stock#20240131#1#0.txt'\n  lockstep load --separator , exports/*.csv",
		Args:    cobra.MinimumNArgs(1),
		RunE:    func(command *cobra.Command, paths []string) error { return load.run(command.Context(), paths) },
	}
	flags := command.Flags()
	flags.StringVarP(&load.separator, "separator", "s", "tab", "the character between cells; , and ; bring CSV quoting")
	flags.IntVar(&load.options.CommitEvery, "commit-every", 0, "commit after this many `rows`, for a file too large for one transaction")
	flags.BoolVar(&load.dryRun, "dry-run", false, "check the files and print what would run")
	return command
}

func (c *loadCommand) run(ctx context.Context, paths []string) error {
	separator := strings.NewReplacer("tab", "\t", `\t`, "\t", "comma", ",", "semicolon", ";").Replace(c.separator)
	if utf8.RuneCountInString(separator) != 1 {
		return fmt.Errorf("--separator is %q; want one character, or tab, comma or semicolon", c.separator)
	}
	c.options.Separator, _ = utf8.DecodeRuneInString(separator)
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil {
			return err
		}
		if _, err := basefile.ParseName(path); err != nil {
			return err
		}
	}
	db, err := c.connect()
	if err != nil {
		return err
	}
	for _, path := range paths {
		if err = c.load(ctx, db, path); err != nil {
			break
		}
	}
	return errors.Join(err, db.Close())
}

// connect uses the lockstep driver if the DSN has any of its parameters.
func (c *loadCommand) connect() (*sql.DB, error) {
	dsn, err := c.dsn()
	if err != nil {
		return nil, err
	}
	if config, err := mysql.ParseDSN(dsn); err == nil && config.Params["plugin"]+config.Params["config"]+config.Params["tables"] == "" {
		config.DBName = "" // each file names its own, which may be yet to create
		connector, err := mysql.NewConnector(config)
		if err != nil {
			return nil, err
		}
		return sql.OpenDB(connector), nil
	}
	db, _, err := c.open()
	return db, err
}

func (c *loadCommand) load(ctx context.Context, db *sql.DB, path string) error {
	start := time.Now()
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	options := c.options
	options.Progress = func(done, _ int64) { _ = c.bar.Set64(done) }
	plan, err := basefile.Prepare(ctx, db, path, file, options)
	if err != nil {
		return err
	}
	if c.dryRun {
		return c.print(map[string]any{"file": path, "rows": plan.Rows, "plan": plan.String()}, "-- %q\n%s", path, plan)
	}
	c.progress(filepath.Base(path), max(plan.Rows, 1))
	summary, err := plan.Run(ctx)
	c.endProgress()
	if errors.Is(err, driver.ErrTooLarge) {
		return fmt.Errorf("%w; --commit-every loads a file in smaller transactions", err)
	} else if err != nil {
		return err
	}
	elapsed := time.Since(start)
	return c.print(map[string]any{
		"file": path, "inserted": summary.Inserted, "updated": summary.Updated, "unchanged": summary.Unchanged, "seconds": elapsed.Seconds(),
	}, "%s: %s in %s", path, summary, elapsed.Round(time.Millisecond))
}
