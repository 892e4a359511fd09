package parser

import (
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
)

// The cache holds many short statements and a few long ones, such as batch
// inserts. Longer texts are parsed each time.
const (
	maxCachedText, cachedPlans         = 2 << 10, 4096
	maxCachedLongText, cachedLongPlans = 128 << 10, 32
)

type cacheKey struct {
	text    string
	dialect Dialect
}

// Cache remembers the plans of recent statements, within a fixed bound.
type Cache struct {
	short, long *lru.Cache[cacheKey, *Plan]
}

// NewCache returns an empty cache.
func NewCache() *Cache {
	short, _ := lru.New[cacheKey, *Plan](cachedPlans) // only a size below one fails
	long, _ := lru.New[cacheKey, *Plan](cachedLongPlans)
	return &Cache{short, long}
}

// Parse is the package's Parse, remembered.
func (c *Cache) Parse(text string, dialect Dialect) *Plan {
	plans := c.short
	if len(text) > maxCachedLongText {
		return Parse(text, dialect)
	} else if len(text) > maxCachedText {
		plans = c.long
	}
	key := cacheKey{text, dialect}
	plan, known := plans.Get(key)
	if !known {
		key.text = strings.Clone(text) // it may be a small part of a large script
		// A read with its values in the text seldom repeats, and is quick to plan.
		if plan = Parse(key.text, dialect); plan.Kind != Read || len(plan.Params) > 0 {
			plans.Add(key, plan)
		}
	}
	return plan
}
