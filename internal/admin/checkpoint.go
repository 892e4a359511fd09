package admin

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/internal/journal"
)

const (
	checkpointTable  = "_lockstep_backfill"
	checkpointFormat = 1

	errTableDenied = 1142
)

// checkpoint is how far an unfinished backfill has come in one table.
type checkpoint struct {
	// after is a key up to which every row has been copied.
	after    image.Key
	rows     int64
	complete bool
}

func (c checkpoint) begun() bool { return c.after != nil || c.complete }

// checkpoints keeps a sink's checkpoints in MySQL, so that a backfill can be
// resumed from any host. A backfill that finishes removes its own.
type checkpoints struct {
	db    *sql.DB
	table string // qualified and quoted
	sink  string
}

func (o *Operator) checkpoints(ctx context.Context) (checkpoints, error) {
	schema, err := o.Catalog.Schema(ctx)
	return checkpoints{o.DB, catalog.Name{Schema: schema, Table: checkpointTable}.SQL(), o.Coordinator.Sink()}, err
}

func (c checkpoints) ensure(ctx context.Context) error {
	ddl := "CREATE TABLE IF NOT EXISTS " + c.table + ` (
  sink        VARBINARY(255) NOT NULL,
  schema_name VARBINARY(256) NOT NULL,
  table_name  VARBINARY(256) NOT NULL,
  definition  BINARY(32) NOT NULL,
  last_key    BLOB NOT NULL,
  rows_copied BIGINT NOT NULL,
  complete    TINYINT NOT NULL,
  updated     DATETIME NOT NULL,
  PRIMARY KEY (sink, schema_name, table_name)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC`
	// REPLACE needs every privilege that a backfill will.
	_, err := c.db.ExecContext(ctx, "REPLACE INTO "+c.table+" SELECT * FROM "+c.table+" WHERE 1=0")
	if catalog.IsMissing(err) {
		_, err = c.db.ExecContext(ctx, ddl)
	}
	if journal.ErrorNumber(err) == errTableDenied {
		return fmt.Errorf("lockstep: this account may not keep a backfill's checkpoints (%w); have an administrator run:\n\n%s;\n\n"+
			"and grant it SELECT, INSERT and DELETE on that table", err, ddl)
	}
	return checkpointError(err)
}

func checkpointError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("using %s: %w", checkpointTable, err)
}

// definitionOf tells whether rows copied earlier are what they would be now.
func definitionOf(table *catalog.Table) []byte {
	sum := sha256.New()
	_, _ = fmt.Fprintf(sum, "%d %#v %q", checkpointFormat, *table.Image, table.SelectList) // the list holds the filter and the formulas
	for _, column := range table.Key {
		_, _ = fmt.Fprintf(sum, " %q", column.Collation)
	}
	return sum.Sum(nil)
}

// load returns the zero checkpoint if there is none for the table as it is now.
func (c checkpoints) load(ctx context.Context, table *catalog.Table) (at checkpoint, err error) {
	var text []byte
	err = c.db.QueryRowContext(ctx,
		"SELECT last_key, rows_copied, complete FROM "+c.table+" WHERE sink = ? AND schema_name = ? AND table_name = ? AND definition = ?",
		c.sink, table.Name.Schema, table.Name.Table, definitionOf(table)).Scan(&text, &at.rows, &at.complete)
	if errors.Is(err, sql.ErrNoRows) {
		return checkpoint{}, nil
	} else if err != nil {
		return checkpoint{}, checkpointError(err)
	}
	var section journal.Section
	var keys []image.Key
	if err = json.Unmarshal(text, &section); err == nil {
		keys, err = section.Parse(table.Image)
	}
	if err != nil {
		return checkpoint{}, fmt.Errorf("its row in %s is damaged; restart the backfill", checkpointTable)
	}
	if len(keys) > 0 {
		at.after = keys[0]
	}
	return at, nil
}

func (c checkpoints) allComplete(ctx context.Context, tables []*catalog.Table) (bool, error) {
	for _, table := range tables {
		if at, err := c.load(ctx, table); err != nil || !at.complete {
			return false, err
		}
	}
	return true, nil
}

func (c checkpoints) save(ctx context.Context, table *catalog.Table, at checkpoint) error {
	var keys []image.Key
	if at.after != nil {
		keys = append(keys, at.after)
	}
	text, err := json.Marshal(journal.SectionOf(table.Image, keys))
	if err == nil {
		_, err = c.db.ExecContext(ctx, "REPLACE INTO "+c.table+" VALUES (?, ?, ?, ?, ?, ?, ?, UTC_TIMESTAMP())",
			c.sink, table.Name.Schema, table.Name.Table, definitionOf(table), text, at.rows, at.complete)
	}
	return checkpointError(err)
}

func (c checkpoints) clear(ctx context.Context, tables []*catalog.Table) error {
	for _, table := range tables {
		_, err := c.db.ExecContext(ctx, "DELETE FROM "+c.table+" WHERE sink = ? AND schema_name = ? AND table_name = ?",
			c.sink, table.Name.Schema, table.Name.Table)
		if err != nil {
			return checkpointError(err)
		}
	}
	return nil
}

// finish clears the tables. If no other is unfinished, it also clears those that
// an interrupted run completed, which a much later backfill would skip.
func (c checkpoints) finish(ctx context.Context, tables []*catalog.Table) error {
	if err := c.clear(ctx, tables); err != nil {
		return err
	}
	if unfinished, err := c.unfinished(ctx); err != nil || len(unfinished) > 0 {
		return err
	}
	_, err := c.db.ExecContext(ctx, "DELETE FROM "+c.table+" WHERE sink = ? AND complete", c.sink)
	return checkpointError(err)
}

// unfinished describes each backfill that is running or was interrupted.
func (c checkpoints) unfinished(ctx context.Context) (descriptions []string, err error) {
	rows, err := c.db.QueryContext(ctx, "SELECT schema_name, table_name, rows_copied, TIMESTAMPDIFF(SECOND, updated, UTC_TIMESTAMP()) FROM "+
		c.table+" WHERE sink = ? AND NOT complete ORDER BY 1, 2", c.sink)
	if catalog.IsMissing(err) || journal.ErrorNumber(err) == errTableDenied {
		return nil, nil
	} else if err != nil {
		return nil, checkpointError(err)
	}
	defer rows.Close()
	for rows.Next() {
		var name catalog.Name
		var copied, seconds int64
		if err := rows.Scan(&name.Schema, &name.Table, &copied, &seconds); err != nil {
			return nil, checkpointError(err)
		}
		descriptions = append(descriptions, fmt.Sprintf("%s is unfinished: %d rows were copied as of %s ago",
			name, copied, time.Duration(seconds)*time.Second))
	}
	return descriptions, checkpointError(rows.Err())
}
