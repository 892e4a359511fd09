// Package audit records who changed what.
//
// The [Plugin] writes one row of the table _lockstep_audit for each changed
// row, inside the application's own transaction, so the trail holds exactly the
// changes that committed. [WithActor] and [WithRequestID] say who made them,
// and [History] reads a row's trail back.
//
// Importing the package registers the plugin as "audit". It has no settings.
package audit

import (
	"context"
	"fmt"
	"unicode/utf8"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/plugins/internal/txtable"
	"github.com/lockstep-sql/lockstep/sync"
)

// format is the version of the rows that this package writes and reads.
const format = 1

var definition = txtable.Definition{
	Name: "_lockstep_audit",
	Body: `
  id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT PRIMARY KEY,
  format TINYINT UNSIGNED NOT NULL,
  changed_at DATETIME(6) NOT NULL COMMENT 'UTC',
  schema_name VARCHAR(64) NOT NULL,
  table_name VARCHAR(64) NOT NULL,
  row_key VARCHAR(512) NOT NULL,
  previous_key VARCHAR(512) NULL,
  operation VARCHAR(6) NOT NULL,
  actor VARCHAR(1024) NULL,
  request_id VARCHAR(1024) NULL,
  parts_left INT UNSIGNED NOT NULL,
  changes LONGTEXT NOT NULL,
  KEY by_key (row_key, table_name, schema_name),
  KEY by_previous_key (previous_key)
`,
	Columns: "format, changed_at, schema_name, table_name, row_key, previous_key, operation, actor, request_id, parts_left, changes",
}

// Plugin writes the trail. It serves one database.
type Plugin struct{ table txtable.Table }

var (
	_ sync.TxPlugin = (*Plugin)(nil)
	_ sync.Starter  = (*Plugin)(nil)
)

func init() {
	sync.Register("audit", func(_ context.Context, settings sync.Settings) (sync.Plugin, error) {
		return New(), settings.Decode(&struct{}{})
	})
}

// New returns the plugin.
func New() *Plugin { return &Plugin{table: txtable.Table{Definition: definition}} }

// Start creates the audit table unless it exists.
func (p *Plugin) Start(ctx context.Context, source sync.Source) error {
	return p.table.Start(ctx, source)
}

// Sync refuses a commit: the driver calls SyncTx in its place.
func (p *Plugin) Sync(_ context.Context, batch *sync.Batch) error { return p.table.Sync(batch) }

// SyncTx records the batch.
func (p *Plugin) SyncTx(ctx context.Context, tx sync.Tx, batch *sync.Batch) error {
	insert, err := p.table.Insert(tx)
	if err != nil {
		return err
	}
	statements := batch.Statements
	if len(statements) == 0 {
		statements = []sync.Statement{{Context: ctx, Changes: batch.Changes}}
	}
	r := recorder{insert: insert}
	for _, statement := range statements {
		if r.author, err = authorOf(statement.Context, ctx); err != nil {
			return err
		}
		for _, change := range statement.Changes {
			if err := r.record(ctx, change); err != nil {
				return err
			}
		}
	}
	return insert.Flush(ctx)
}

type recorder struct {
	insert *txtable.Insert
	author author
	// row and diff are reused from one change to the next.
	row  txtable.Values
	diff []byte
}

// record writes a change. One that no packet can hold is cut over several rows,
// which count down in parts_left.
func (r *recorder) record(ctx context.Context, c image.Change) error {
	fields := c.Diff()
	if len(fields) == 0 {
		return nil
	}
	var previousKey string
	if c.Op() == image.Update && !c.Table.SameKey(c.Before, c.After) {
		previousKey = keyText(c.Table.KeyOf(c.Before))
	}
	r.diff = appendDiff(r.diff[:0], c.Op(), fields)
	r.row = r.row[:0].Int(format).SQL("UTC_TIMESTAMP(6)").Text(c.Table.Schema).Text(c.Table.Name).
		Text(keyText(c.Table.KeyOf(c.Row()))).Text(previousKey).Text(c.Op().String()).
		Text(r.author.actor).Text(r.author.requestID)
	shared := len(r.row)
	room := r.insert.Room(r.row.Int(len(r.diff)))
	if room < utf8.UTFMax {
		return fmt.Errorf("audit: max_allowed_packet is too small for an entry of %s", c.Table)
	}
	parts := split(r.diff, room)
	for i, part := range parts {
		r.row = r.row[:shared].Int(len(parts) - 1 - i).Bytes(part)
		if err := r.insert.Add(ctx, r.row); err != nil {
			return err
		}
	}
	return nil
}

// split cuts text between characters, into parts of at most size bytes.
func split(text []byte, size int) (parts [][]byte) {
	for len(text) > size {
		cut := size
		for !utf8.RuneStart(text[cut]) {
			cut--
		}
		parts, text = append(parts, text[:cut]), text[cut:]
	}
	return append(parts, text)
}

// keyText is image.Table.ID without a mapping's prefix, so that a trail can be
// found whatever has become of the mapping or the table.
func keyText(key image.Key) string {
	table := image.Table{Key: make([]int, len(key))}
	for i := range key {
		table.Key[i] = i
	}
	return table.ID(image.Row(key))
}
