// Package outbox turns committed changes into messages that are never lost and
// never phantom.
//
// The [Plugin] writes each change to the table _lockstep_outbox inside the
// application's own transaction, so a message exists exactly if its change
// does. A [Relay] hands the messages to a [Publisher] and deletes each once the
// broker has acknowledged it. Delivery is at least once, in commit order for
// each row, and a repeat keeps its [Message.ID].
//
// Importing the package registers the plugin as "outbox". Package jetstream
// holds a publisher for NATS.
package outbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/plugins/internal/txtable"
	"github.com/lockstep-sql/lockstep/sync"
)

// format is the version of the rows that this package writes and relays.
const format = 1

// DefaultMaxMessageBytes leaves room for headers under the 1 MiB that NATS
// accepts by default.
const DefaultMaxMessageBytes = 1_000_000

// ErrMessageTooLarge is why a transaction is refused if one of its messages is
// too large. Once committed, a message that the broker rejects would hold up
// all that follow it.
var ErrMessageTooLarge = errors.New("the message is too large")

var definition = txtable.Definition{
	Name: "_lockstep_outbox",
	Body: `
  id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT PRIMARY KEY,
  format TINYINT UNSIGNED NOT NULL,
  message_id VARCHAR(64) NOT NULL,
  schema_name VARCHAR(64) NOT NULL,
  target TEXT NOT NULL,
  row_key VARCHAR(512) NOT NULL,
  payload LONGTEXT NOT NULL
`,
	Columns: "format, message_id, schema_name, target, row_key, payload",
}

// Config is the plugin's section of the configuration. The zero value works.
type Config struct {
	// Name is source.name in every payload. It is "lockstep" by default.
	Name string `yaml:"name"`
	// MaxMessageBytes is the largest payload that the broker takes.
	MaxMessageBytes int `yaml:"max_message_bytes"`
}

// Plugin writes the messages. It serves one database.
type Plugin struct {
	config Config
	table  txtable.Table
}

var (
	_ sync.TxPlugin = (*Plugin)(nil)
	_ sync.Starter  = (*Plugin)(nil)
)

func init() {
	sync.Register("outbox", func(_ context.Context, settings sync.Settings) (sync.Plugin, error) {
		var config Config
		if err := settings.Decode(&config); err != nil {
			return nil, err
		}
		return New(config)
	})
}

// New returns the plugin.
func New(config Config) (*Plugin, error) {
	if config.MaxMessageBytes < 0 {
		return nil, errors.New("max_message_bytes must not be negative")
	}
	config.Name = cmp.Or(config.Name, "lockstep")
	config.MaxMessageBytes = cmp.Or(config.MaxMessageBytes, DefaultMaxMessageBytes)
	return &Plugin{config: config, table: txtable.Table{Definition: definition}}, nil
}

// Start creates the outbox table unless it exists.
func (p *Plugin) Start(ctx context.Context, source sync.Source) error {
	return p.table.Start(ctx, source)
}

// Sync refuses a commit: the driver calls SyncTx in its place.
func (p *Plugin) Sync(_ context.Context, batch *sync.Batch) error { return p.table.Sync(batch) }

// SyncTx writes the batch's messages. Their rows get ids while the changed rows
// are locked, which is what puts one row's messages in commit order.
func (p *Plugin) SyncTx(ctx context.Context, tx sync.Tx, batch *sync.Batch) error {
	insert, err := p.table.Insert(tx)
	if err != nil {
		return err
	}
	// The id is random because AUTO_INCREMENT repeats after a restore, and a
	// broker would drop the new message as a duplicate.
	envelope := envelope{name: p.config.Name, transaction: rand.Text(), time: time.Now()}
	var row txtable.Values
	var payload []byte
	for change := range events(batch.Changes) {
		payload = envelope.appendNext(payload[:0], change)
		table := change.Table
		row = row[:0].Int(format).Text(envelope.transaction + "-" + strconv.Itoa(envelope.count)).
			Text(table.Schema).Text(table.TargetName()).Text(table.ID(change.Row()))
		if err := p.checkSize(table, len(payload), insert.Room(row)); err != nil {
			return err
		}
		row = row.Bytes(payload)
		if err := insert.Add(ctx, row); err != nil {
			return err
		}
	}
	return insert.Flush(ctx)
}

func (p *Plugin) checkSize(table *image.Table, size, room int) error {
	limit, setting := p.config.MaxMessageBytes, "outbox.max_message_bytes"
	if room < limit {
		limit, setting = room, "max_allowed_packet"
	}
	if size <= limit {
		return nil
	}
	return fmt.Errorf("outbox: %w: a change to %s takes %d bytes and %s allows %d; raise it, or exclude the large columns",
		ErrMessageTooLarge, table, size, setting, limit)
}
