package outbox

import "context"

// Message is one change on its way to a broker.
type Message struct {
	// ID is unique, and the same each time the message is sent.
	ID string
	// Schema and Target say where the row lives. Target is the table's name,
	// unless the mapping gives another.
	Schema, Target string
	// Key is the row's id within its target: see image.Table.ID. A partitioned
	// broker keeps a row's messages in order if it partitions by this.
	Key string
	// Payload is JSON in the shape of a Debezium change event.
	Payload []byte
}

// Publisher sends messages to a broker.
type Publisher interface {
	// Publish returns nil only once the broker has acknowledged every message.
	// After an error all of them are sent again. No two are for the same row,
	// so they may be sent at once. Publish must return when its context ends.
	Publish(context.Context, []Message) error
}

// PublisherFunc is a function used as a Publisher.
type PublisherFunc func(context.Context, []Message) error

// Publish calls f.
func (f PublisherFunc) Publish(ctx context.Context, messages []Message) error {
	return f(ctx, messages)
}

// distinctRows returns the leading messages that are all for different rows.
// Were two messages of a row in flight together, the broker could fail the
// first and take the second.
func distinctRows(messages []Message) []Message {
	type row struct{ schema, target, key string }
	seen := map[row]bool{}
	for i, m := range messages {
		id := row{m.Schema, m.Target, m.Key}
		if seen[id] {
			return messages[:i:i]
		}
		seen[id] = true
	}
	return messages
}
