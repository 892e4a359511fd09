// Package bolt mirrors tables into a bbolt file, and reads them back by key, by
// the leading part of a key, or through secondary indexes. Importing it
// registers the plugin "bolt":
//
//	plugin: bolt
//	bolt:
//	  path: mirror.db
//	  indexes:
//	    orders: {by_user: [user_id, status]}
//
// Each target is a bucket, and each row an entry under its document id. A Store
// is safe for concurrent use, and concurrent batches share one commit. Only one
// Store, in one process, can have a file open.
package bolt

import (
	"context"
	"errors"
	"fmt"
	stdsync "sync"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/lockstep-sql/lockstep/internal/coalesce"
	"github.com/lockstep-sql/lockstep/sync"
)

var (
	_ sync.Plugin     = (*Store)(nil)
	_ sync.Scanner    = (*Store)(nil)
	_ sync.Remover    = (*Store)(nil)
	_ sync.Identifier = (*Store)(nil)
	_ sync.Pinger     = (*Store)(nil)
)

func init() {
	sync.Register("bolt", func(_ context.Context, settings sync.Settings) (sync.Plugin, error) {
		var config Config
		if err := settings.Decode(&config); err != nil {
			return nil, err
		}
		return Open(config)
	})
}

// ErrLocked reports that the file is open elsewhere.
var ErrLocked = errors.New("the file is locked")

const defaultLockTimeout = time.Second

// Config is the plugin's settings.
type Config struct {
	// Path is the file, which is created if it is missing. Required.
	Path string `yaml:"path"`
	// Indexes lists secondary indexes: by target, then by the index's name, the
	// fields it covers. Open builds those that are new and drops all others.
	Indexes map[string]map[string][]string `yaml:"indexes"`
	// LockTimeout is how long Open waits for a locked file. Zero means one second.
	LockTimeout time.Duration `yaml:"lock_timeout"`
}

// Store is an open file: the plugin, and the way to read what it holds.
type Store struct {
	db       *bbolt.DB
	identity string
	indexes  map[string][]index // by target
	layouts  stdsync.Map        // layoutID → *image.Table
	commits  coalesce.Group[[]targetWrites, struct{}]
	now      func() time.Time
}

// Open opens or creates the file, and brings its indexes in line with config.
func Open(config Config) (*Store, error) {
	switch {
	case config.Path == "":
		return nil, errors.New("bolt.path is not set; name the file to keep the rows in")
	case config.LockTimeout < 0:
		return nil, errors.New("bolt.lock_timeout is negative")
	case config.LockTimeout == 0:
		config.LockTimeout = defaultLockTimeout
	}
	indexes, err := defineIndexes(config.Indexes)
	if err != nil {
		return nil, err
	}
	db, err := bbolt.Open(config.Path, 0o600, &bbolt.Options{Timeout: config.LockTimeout, FreelistType: bbolt.FreelistMapType})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("%s: %w after %s, by another process or another sql.DB of this one; only one can have a bolt file open",
			config.Path, ErrLocked, config.LockTimeout)
	} else if err != nil {
		return nil, fmt.Errorf("cannot use %s as a bolt file: %w", config.Path, err)
	}
	s := &Store{db: db, indexes: indexes, now: time.Now}
	s.commits.Flush = s.flush
	if err = s.update(s.prepareFile); err == nil {
		err = s.prepareIndexes()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", config.Path, err), db.Close())
	}
	return s, nil
}

// From returns the Store that a plugin is, or that it has among its members.
func From(plugin sync.Plugin) (*Store, bool) {
	for _, member := range sync.Members(plugin) {
		if store, ok := member.(*Store); ok {
			return store, true
		}
	}
	return nil, false
}

// Identity names the file by an id stored in it, so the file can move to
// another path or host and still have its open intents repaired.
func (s *Store) Identity() string { return s.identity }

// Ping fails once the Store is closed.
func (s *Store) Ping(context.Context) error {
	return s.view(func(*bbolt.Tx) error { return nil })
}

// Close waits for the commit in progress and releases the file.
func (s *Store) Close() error { return s.db.Close() }

// update and view are guarded because bbolt panics on a damaged page.
func (s *Store) update(write func(*bbolt.Tx) error) error {
	return sync.Guard(func() error { return s.db.Update(write) })
}

func (s *Store) view(read func(*bbolt.Tx) error) error {
	return sync.Guard(func() error { return s.db.View(read) })
}
