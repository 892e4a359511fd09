package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/lockstep-sql/lockstep/plugins/outbox"
	"github.com/lockstep-sql/lockstep/plugins/outbox/jetstream"
)

func init() { commands = append(commands, newRelayCommand) }

type relayCommand struct {
	*app
	url, credentials string
	stream           jetstream.Config
	once             bool
}

func newRelayCommand(a *app) *cobra.Command {
	relay := &relayCommand{app: a}
	command := &cobra.Command{
		Use:   "relay",
		Short: "Publish the outbox to NATS JetStream",
		Long: `Publish the outbox to NATS JetStream, until interrupted.

Each message goes to the subject PREFIX.SCHEMA.TABLE, and leaves the outbox once a
stream has acknowledged it. Run as many relays as you like: one is active, and
another takes over when it stops.`,
		Example: "  lockstep relay --nats nats://127.0.0.1:4222 --stream CHANGES",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return relay.run(command.Context()) },
	}
	flags := command.Flags()
	flags.StringVar(&relay.url, "nats", "", "the servers' `URLs`, with commas between (default $NATS_URL)")
	flags.StringVar(&relay.credentials, "creds", "", "a NATS credentials `file`")
	flags.StringVar(&relay.stream.Prefix, "prefix", "lockstep", "the start of every subject")
	flags.StringVar(&relay.stream.Stream, "stream", "", "create a stream of this `name` on PREFIX.> if none takes the messages")
	flags.BoolVar(&relay.once, "once", false, "stop when the outbox is empty, or at the first error")
	return command
}

func (c *relayCommand) run(ctx context.Context) error {
	db, err := c.openPlain()
	if err != nil {
		return err
	}
	defer db.Close()
	if err := db.PingContext(ctx); err != nil {
		return err
	}
	conn, err := c.connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	publisher, err := jetstream.New(conn, c.stream)
	if err != nil {
		return err
	}
	relay, err := outbox.NewRelay(db, publisher, outbox.RelayConfig{Logger: slog.New(slog.NewTextHandler(c.stderr, nil))})
	if err != nil {
		return err
	}
	if !c.once {
		relay.Run(ctx)
	} else if err := relay.Drain(ctx); err != nil {
		return err
	}
	published := relay.Stats().Published
	return c.print(map[string]uint64{"published": published}, "messages published: %d", published)
}

func (c *relayCommand) connect() (*nats.Conn, error) {
	servers := cmp.Or(c.url, os.Getenv("NATS_URL"))
	if servers == "" {
		return nil, errors.New("no NATS server: pass its URL with --nats, or set NATS_URL")
	}
	options := []nats.Option{nats.Name("lockstep relay"), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort()}
	if c.credentials != "" {
		options = append(options, nats.UserCredentials(c.credentials))
	}
	conn, err := nats.Connect(servers, options...)
	if malformed := new(url.Error); errors.As(err, &malformed) {
		// Its text would quote the password.
		return nil, errors.New("the NATS URL is not like nats://USER:PASSWORD@HOST:PORT")
	} else if err != nil {
		return nil, fmt.Errorf("connect to NATS: %w", err)
	}
	return conn, nil
}
