package box

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/tarantool/go-tarantool/v3"

	"github.com/lockstep-sql/lockstep/sync"
)

const (
	defaultTimeout           = 10 * time.Second
	defaultConnectTimeout    = 2 * time.Second
	defaultTombstoneLifetime = time.Hour
)

// Config describes a cluster. Either Address or Shards is required.
type Config struct {
	// Address is the one master of the one shard, as host:port or a socket's path.
	Address string `yaml:"address"`
	// Shards are numbered from zero, in this order.
	Shards []Shard `yaml:"shards"`
	// Access is the default for every shard.
	Access `yaml:",inline"`

	// ShardBy tells the sync plugin which fields of a space choose the shard,
	// in place of the primary key.
	ShardBy map[string][]string `yaml:"shard_by"`
	// TombstoneLifetime is how long the sync plugin remembers a deleted row, so
	// that a late write cannot bring it back. The default is an hour.
	TombstoneLifetime time.Duration `yaml:"tombstone_lifetime"`

	// Wrap, if set, is called for each new connection. Requests go through the
	// Doer that it returns, which can count or time them.
	Wrap func(Instance, tarantool.Doer) tarantool.Doer `yaml:"-"`
}

// Shard is a set of instances that hold the same data.
type Shard struct {
	// Masters are the instances that may take writes. The first that is
	// reachable and not read-only does.
	Masters []string `yaml:"masters"`
	// Replicas serve the selects that ask for them.
	Replicas []string `yaml:"replicas"`
	// Access overrides the defaults of Config.
	Access `yaml:",inline"`
}

// Access says how to reach an instance.
type Access struct {
	// User is guest if empty. A shard that sets it does not inherit Password.
	User     string `yaml:"user"`
	Password string `yaml:"password"`
	// Timeout bounds each request. The default is 10 seconds.
	Timeout time.Duration `yaml:"timeout"`
	// ConnectTimeout bounds each attempt to connect. The default is 2 seconds.
	ConnectTimeout time.Duration `yaml:"connect_timeout"`
}

// Instance identifies one server of a cluster.
type Instance struct {
	Shard   int
	Address string
	Replica bool
}

// ParseConfig reads the YAML of a box section, replacing ${VAR} in its values
// from the environment.
func ParseConfig(yaml []byte) (Config, error) {
	var config Config
	settings, err := sync.ParseSettings(yaml)
	if err == nil {
		err = settings.Decode(&config)
	}
	return config, err
}

// shards returns the checked shards, with the defaults filled in.
func (c Config) shards() ([]Shard, error) {
	given := c.Shards
	switch {
	case c.Address == "" && len(given) == 0:
		return nil, errors.New("set address, such as 127.0.0.1:3301, or shards")
	case c.Address != "" && len(given) > 0:
		return nil, errors.New("set address or shards, not both")
	case c.Address != "":
		given = []Shard{{Masters: []string{c.Address}}}
	}
	shards := make([]Shard, len(given))
	shardOf := map[string]int{}
	for i, shard := range given {
		shard.Access = shard.inherit(c.Access)
		if err := shard.check(i, shardOf); err != nil {
			return nil, fmt.Errorf("shard %d: %w", i, err)
		}
		shards[i] = shard
	}
	return shards, nil
}

func (a Access) inherit(defaults Access) Access {
	if a.User == "" {
		a.User, a.Password = defaults.User, cmp.Or(a.Password, defaults.Password)
	}
	a.Timeout = cmp.Or(a.Timeout, defaults.Timeout, defaultTimeout)
	a.ConnectTimeout = cmp.Or(a.ConnectTimeout, defaults.ConnectTimeout, defaultConnectTimeout)
	return a
}

func (s Shard) check(number int, shardOf map[string]int) error {
	switch {
	case len(s.Masters) == 0:
		return errors.New("masters is empty")
	case s.Timeout < time.Millisecond || s.ConnectTimeout < time.Millisecond:
		return errors.New("timeout and connect_timeout must be at least 1ms")
	case s.User == "" && s.Password != "":
		return errors.New("password is set without user")
	}
	for _, addresses := range [][]string{s.Masters, s.Replicas} {
		for _, address := range addresses {
			if err := checkAddress(address); err != nil {
				return err
			}
			if other, taken := shardOf[address]; taken && other != number {
				return fmt.Errorf("%s is also in shard %d", address, other)
			}
			shardOf[address] = number
		}
	}
	return nil
}

// checkAddress never quotes an address that it refuses, which may hold a password.
func checkAddress(address string) error {
	if strings.HasPrefix(address, "/") || strings.HasPrefix(address, "./") {
		return nil
	}
	if strings.Contains(address, "@") {
		return errors.New("an address cannot hold credentials; set user and password")
	}
	if _, port, err := net.SplitHostPort(strings.TrimPrefix(address, "tcp://")); err != nil || port == "" {
		return errors.New("an address must be host:port, or a socket's path that starts with / or ./")
	}
	return nil
}
