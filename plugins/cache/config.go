package cache

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/lockstep-sql/lockstep/sync"
)

// DefaultSector names the sector that every cache has.
const DefaultSector = "default"

const memoryURL = "memory"

// Config is the plugin's section of the configuration. The zero value gives one
// sector in memory.
type Config struct {
	// SectorConfig describes DefaultSector, and fills in what Sectors leave out.
	SectorConfig `yaml:",inline"`
	Sectors      map[string]SectorConfig `yaml:"sectors"`
	// LoadTimeout bounds each call of a piece's Load: 30 s by default.
	LoadTimeout time.Duration `yaml:"load_timeout"`
	// AccessLog logs every Get to the driver's logger. The records hold keys,
	// and so the arguments' values.
	AccessLog bool `yaml:"access_log"`
}

// SectorConfig describes a sector.
type SectorConfig struct {
	// URL is "memory", the default, or that of a store: see RegisterStore.
	URL string `yaml:"store"`
	// Store is used in place of URL. The caller closes it.
	Store Store `yaml:"-"`
	// Expiry is how long a value that is not erased stays fresh: 10 minutes by default.
	Expiry time.Duration `yaml:"expiry"`
	// MaxEntries bounds a sector in memory: 10,000 by default.
	MaxEntries int `yaml:"max_entries"`
}

var defaults = SectorConfig{URL: memoryURL, Expiry: 10 * time.Minute, MaxEntries: 10_000}

// maxExpiry keeps sums of durations far from overflow.
const maxExpiry = 10 * 365 * 24 * time.Hour

func (c SectorConfig) check() error {
	switch {
	case c.Store != nil && c.URL != "":
		return errors.New("give a Store or a URL, not both")
	case c.Expiry < 0 || c.Expiry > maxExpiry:
		return errors.New("expiry must be positive, and at most ten years")
	case c.MaxEntries < 0:
		return errors.New("max_entries must not be negative")
	}
	return nil
}

func (c SectorConfig) or(fallback SectorConfig) SectorConfig {
	if c.Store == nil && c.URL == "" {
		c.Store, c.URL = fallback.Store, fallback.URL
	}
	c.Expiry = cmp.Or(c.Expiry, fallback.Expiry)
	c.MaxEntries = cmp.Or(c.MaxEntries, fallback.MaxEntries)
	return c
}

func init() {
	sync.Register("cache", func(_ context.Context, settings sync.Settings) (sync.Plugin, error) {
		var config Config
		if err := settings.Decode(&config); err != nil {
			return nil, err
		}
		return New(config)
	})
}
