package elasticsearch

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"time"

	"github.com/elastic/go-elasticsearch/v8/esapi"
)

// graceRounds bounds the wait for searches, in multiples of the grace.
const graceRounds = 30

// swap moves every alias of the live index in one step. An index of lockstep's
// is retired. A user's is kept, unless the alias needs its name.
func (r rebuild) swap(ctx context.Context, live *index) error {
	fresh, aliases := r.next.pinned, maps.Clone(live.Aliases)
	steps := []object{r.unlink(fresh)}
	if live.name == r.alias {
		steps = append(steps, object{"remove_index": object{"index": live.name}})
	} else {
		for alias := range aliases {
			steps = append(steps, object{"remove": object{"index": live.name, "alias": alias}})
		}
		if live.stamp().Target != "" {
			steps = append(steps, r.retire(live.name))
		}
	}
	aliases[r.alias] = merged(aliases[r.alias], object{"is_write_index": true})
	for alias, options := range aliases {
		steps = append(steps, object{"add": merged(options, object{"index": fresh, "alias": alias})})
	}
	err := r.client.updateAliases(ctx, steps...)
	if err == nil {
		return nil
	}
	if now, _, _ := r.find(ctx); nameOf(now) == fresh { // only the answer was lost
		return nil
	}
	return fmt.Errorf("moving the alias: %w", err)
}

// discard deletes an index that was being built, unless it has gone live.
func (r rebuild) discard(ctx context.Context, name string) error {
	err := retry(ctx, func() error { return r.client.updateAliases(ctx, r.unlink(name), r.retire(name)) })
	if err == nil || statusOf(err) == http.StatusNotFound {
		err = r.deleteRetired(ctx)
	}
	if err != nil {
		return fmt.Errorf("discarding the unfinished index %s: %w", name, err)
	}
	return nil
}

// unlink takes the next alias off an index. Of a swap and a discard of the same
// index, the second fails whole at this step.
func (r rebuild) unlink(name string) object {
	return object{"remove": object{"index": name, "alias": r.next.alias, "must_exist": true}}
}

func (r rebuild) retire(name string) object {
	return object{"add": object{"index": name, "alias": retiredAlias(r.alias)}}
}

func (c *client) updateAliases(ctx context.Context, steps ...object) error {
	return c.acknowledged(ctx, esapi.IndicesUpdateAliasesRequest{Body: jsonBody(object{"actions": steps})})
}

// awaitSearches lets those that began before the swap end: deleting their index
// would fail them.
func (r rebuild) awaitSearches(ctx context.Context, grace time.Duration) {
	for range graceRounds {
		select {
		case <-time.After(grace):
		case <-ctx.Done():
			return
		}
		var reply struct {
			All struct {
				Total struct {
					Search struct {
						OpenContexts int `json:"open_contexts"`
					}
				}
			} `json:"_all"`
		}
		request := esapi.IndicesStatsRequest{Index: paths(retiredAlias(r.alias)), Metric: []string{"search"}}
		if err := r.client.do(ctx, request, &reply); err != nil || reply.All.Total.Search.OpenContexts == 0 {
			return
		}
	}
}

func (r rebuild) deleteRetired(ctx context.Context) error {
	return retry(ctx, func() error {
		retired, err := r.client.indexes(ctx, retiredAlias(r.alias))
		if err != nil {
			return err
		}
		for name, x := range retired {
			// The last guard against deleting an index in use.
			if _, live := x.Aliases[r.alias]; live || x.stamp().Target == "" {
				continue
			}
			if err := r.client.do(ctx, esapi.IndicesDeleteRequest{Index: paths(name), IgnoreUnavailable: new(true)}, nil); err != nil {
				return err
			}
		}
		return nil
	})
}
