package driver

import (
	"errors"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/lockstep-sql/lockstep/internal/catalog"
)

// DefaultMaxTransactionBytes is the default bound on a transaction's row images.
const DefaultMaxTransactionBytes = 1 << 30

// Config holds lockstep's settings. MySQL's stay in mysql.Config.
type Config struct {
	// Tables is required: nothing leaves MySQL unless it is named. Each key is a
	// table or schema.table, with * as a wildcard. The most specific key wins.
	Tables map[string]Rule
	// Sink names the sink in the journal. Processes repair each other's commits
	// only if it is equal. By default the plugin supplies it.
	Sink string
	// Timeout bounds each call to the plugin. The default is ten seconds.
	Timeout time.Duration
	// MaxTransactionBytes bounds the memory of a transaction's row images.
	MaxTransactionBytes int64
	// AssumeNoTriggers lets an account without the TRIGGER privilege write.
	// MySQL hides triggers from it, so what they write would be missed.
	AssumeNoTriggers bool

	// Logger gets no row values. The default is slog.Default.
	Logger *slog.Logger
	// TracerProvider defaults to that of the span in the transaction's context.
	TracerProvider trace.TracerProvider
	// MeterProvider defaults to the global one.
	MeterProvider metric.MeterProvider
}

// Rule says how the tables that match one pattern reach the sink:
//
//	Target   string            // the index, collection, bucket or space; by default the table's name
//	Include  []string          // the only columns to send, beside the key
//	Exclude  []string          // columns that no plugin sees
//	Rename   map[string]string // column to field name
//	Where    string            // a SQL condition on the row; a row that leaves it is deleted
//	Computed map[string]string // field name to SQL expression on the row
//	BareKey  bool              // keep the table's name out of the ids in a shared target
type Rule = catalog.Rule

func (c *Config) check() error {
	if c.Timeout < 0 || c.MaxTransactionBytes < 0 {
		return errors.New("lockstep: sink_timeout and max_transaction_bytes cannot be negative")
	}
	return catalog.CheckRules(c.Tables)
}
