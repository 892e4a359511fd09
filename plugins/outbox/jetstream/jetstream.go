// Package jetstream publishes an outbox to NATS JetStream.
//
// A message goes to the subject PREFIX.SCHEMA.TARGET, with its id in
// Nats-Msg-Id, so that the stream drops a repeat within its duplicate window.
package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/lockstep-sql/lockstep/plugins/outbox"
)

// KeyHeader names the header that holds outbox.Message.Key, percent-encoded as
// url.PathEscape does, since a header cannot keep every character.
const KeyHeader = "Lockstep-Key"

// Config says where messages go.
type Config struct {
	// Prefix leads every subject. It is "lockstep" by default.
	Prefix string
	// Stream, if set, is created on PREFIX.> when no stream takes a message.
	// It keeps its messages on disk, with the server's default limits.
	Stream string
}

// Publisher is an outbox.Publisher.
type Publisher struct {
	js     natsjs.JetStream
	config Config
}

var _ outbox.Publisher = (*Publisher)(nil)

var (
	validPrefix = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*$`)
	// escapes covers what url.PathEscape leaves and a subject's token cannot hold.
	escapes = strings.NewReplacer(".", "%2E")
)

// New returns a publisher on a connection, which the caller closes. Open it
// with nats.MaxReconnects(-1), or it gives up during a long outage.
func New(conn *nats.Conn, config Config) (*Publisher, error) {
	config.Prefix = cmp.Or(config.Prefix, "lockstep")
	if !validPrefix.MatchString(config.Prefix) {
		return nil, fmt.Errorf("jetstream: the prefix %q must be letters, digits, _ and -, with dots between words", config.Prefix)
	}
	js, err := natsjs.New(conn)
	if err != nil {
		return nil, fmt.Errorf("jetstream: %w", err)
	}
	return &Publisher{js: js, config: config}, nil
}

// Publish sends the messages without waiting in between, and then waits for
// every acknowledgement. It is for one relay at a time.
func (p *Publisher) Publish(ctx context.Context, messages []outbox.Message) error {
	err := p.send(ctx, messages)
	if errors.Is(err, natsjs.ErrNoStreamResponse) && p.config.Stream != "" {
		stream := natsjs.StreamConfig{Name: p.config.Stream, Subjects: []string{p.config.Prefix + ".>"}}
		if _, err := p.js.CreateStream(ctx, stream); err != nil {
			return fmt.Errorf("jetstream: create the stream %s on %s.>: %w", stream.Name, p.config.Prefix, err)
		}
		err = p.send(ctx, messages)
	}
	return err
}

func (p *Publisher) send(ctx context.Context, messages []outbox.Message) (err error) {
	defer func() {
		if err != nil {
			// Acknowledgements that never come would fill the client's window.
			p.js.CleanupPublisher()
		}
	}()
	acks := make([]natsjs.PubAckFuture, len(messages))
	for i, m := range messages {
		msg := &nats.Msg{
			Subject: p.subject(m),
			Header:  nats.Header{natsjs.MsgIDHeader: {m.ID}, KeyHeader: {url.PathEscape(m.Key)}},
			Data:    m.Payload,
		}
		if acks[i], err = p.js.PublishMsgAsync(msg); err != nil {
			return p.failure(m, err)
		}
	}
	for i, ack := range acks {
		select {
		case <-ack.Ok():
		case err := <-ack.Err():
			return p.failure(messages[i], err)
		case <-ctx.Done():
			return p.failure(messages[i], ctx.Err())
		}
	}
	return nil
}

func (p *Publisher) subject(m outbox.Message) string {
	return p.config.Prefix + "." + token(m.Schema) + "." + token(m.Target)
}

func token(name string) string { return escapes.Replace(url.PathEscape(name)) }

func (p *Publisher) failure(m outbox.Message, err error) error {
	if errors.Is(err, natsjs.ErrNoStreamResponse) {
		err = fmt.Errorf("no stream takes this subject; create one on %s.>: %w", p.config.Prefix, err)
	}
	return fmt.Errorf("jetstream: message %s to %s: %w", m.ID, p.subject(m), err)
}
