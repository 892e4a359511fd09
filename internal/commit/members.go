package commit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/sync"
)

// Identity returns the default identity of a plugin's sink: that of each member
// other than a TxPlugin, sorted. A member with none goes by its entry in names,
// or else by its Go type.
func Identity(plugin sync.Plugin, names ...string) string {
	var identities []string
	for i, member := range sync.Members(plugin) {
		if _, inside := member.(sync.TxPlugin); inside {
			continue
		}
		identity := fmt.Sprintf("%T", member)
		if i < len(names) {
			identity = names[i]
		}
		if identifier, ok := member.(sync.Identifier); ok && identifier.Identity() != "" {
			identity = identifier.Identity()
		}
		identities = append(identities, identity)
	}
	slices.Sort(identities)
	return strings.Join(identities, " + ")
}

func (c *Coordinator) sortMembers() {
	var mirrors []sync.Plugin
	for _, member := range sync.Members(c.plugin) {
		if inside, ok := member.(sync.TxPlugin); ok {
			c.txPlugins = append(c.txPlugins, inside)
		} else {
			mirrors = append(mirrors, member)
		}
		if starter, ok := member.(sync.Starter); ok {
			c.unstarted = append(c.unstarted, starter)
		}
	}
	switch len(mirrors) {
	case 0:
	case 1:
		c.mirror = mirrors[0]
	default:
		c.mirror = sync.FanOut(mirrors...)
	}
	c.afterCommit, c.afterMirror = afterCommitOf(c.plugin), afterCommitOf(c.mirror)
}

// afterCommitOf looks at the members, since a fan-out always has the method.
func afterCommitOf(plugin sync.Plugin) sync.AfterCommitter {
	for _, member := range sync.Members(plugin) {
		if _, ok := member.(sync.AfterCommitter); ok {
			return plugin.(sync.AfterCommitter)
		}
	}
	return nil
}

// Ready makes sure that the journal can be written and the plugins have started.
// Once it has succeeded it costs nothing.
func (c *Coordinator) Ready(ctx context.Context) error {
	if c.ready.Load() {
		return nil
	}
	return c.prepare(ctx, func(ctx context.Context) error {
		if c.ready.Load() {
			return nil
		}
		if err := c.CheckJournal(ctx); err != nil {
			return err
		}
		err := c.startMembers(ctx)
		c.ready.Store(err == nil)
		return err
	})
}

// Start starts the plugins without touching the journal.
func (c *Coordinator) Start(ctx context.Context) error { return c.prepare(ctx, c.startMembers) }

// CheckJournal creates the journal if it is needed and missing, and checks that
// the account may use it. One that may not gets a *PrivilegeError.
func (c *Coordinator) CheckJournal(ctx context.Context) error {
	if c.mirror == nil {
		return nil
	}
	err := c.journal.Ensure(ctx)
	if denied, ok := errors.AsType[*PrivilegeError](err); ok {
		names, _ := c.catalog.Synced(ctx) // the advice is still of use without them
		for _, name := range names {
			denied.AddSchema(name.Schema)
		}
	}
	return err
}

func (c *Coordinator) prepare(ctx context.Context, step func(context.Context) error) error {
	// The wait for a turn counts, so that callers do not queue up behind a dead sink.
	err := c.operate(ctx, func(ctx context.Context) error {
		return c.patiently(ctx, func(ctx context.Context) error {
			if err := c.preparing.take(ctx); err != nil {
				return fmt.Errorf("waiting for the journal and the plugins to start: %w", err)
			}
			defer c.preparing.give()
			return step(ctx)
		})
	})
	if err == nil || err == ErrClosed { //nolint:errorlint // operate returns it bare
		return err
	}
	return NoRetry(fmt.Errorf("lockstep: %w", err))
}

func (c *Coordinator) startMembers(ctx context.Context) error {
	for ; len(c.unstarted) > 0; c.unstarted = c.unstarted[1:] {
		source, err := c.Source(ctx)
		if err != nil {
			return err
		}
		if err := sync.Guard(func() error { return c.unstarted[0].Start(ctx, source) }); err != nil {
			return fmt.Errorf("starting the plugin: %w", &pluginError{err: err})
		}
	}
	return nil
}

// Source returns what the plugins are started with.
func (c *Coordinator) Source(ctx context.Context) (sync.Source, error) {
	schema, err := c.catalog.Schema(ctx)
	return sync.Source{DB: c.db, Schema: schema, Tables: c.syncedTables, Logger: c.log}, err
}

// syncedTables leaves out the tables that cannot be synced: writes to them are
// refused, and they must not keep a plugin from serving the others.
func (c *Coordinator) syncedTables(ctx context.Context) ([]*image.Table, error) {
	names, err := c.catalog.Synced(ctx)
	if err != nil {
		return nil, err
	}
	tables := make([]*image.Table, 0, len(names))
	for _, name := range names {
		table, err := c.catalog.Load(ctx, name)
		if isUnusable(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		tables = append(tables, table.Image)
	}
	return tables, nil
}
