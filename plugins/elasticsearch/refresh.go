package elasticsearch

import (
	"context"
	"fmt"
	"net/http"

	"github.com/elastic/go-elasticsearch/v8/esapi"

	"github.com/lockstep-sql/lockstep/internal/coalesce"
)

// shardReport is how a request fared on the shards that it was sent to.
type shardReport struct {
	Total, Successful, Failed int
	Failures                  []struct{ Reason *cause }
}

func (r shardReport) err() error {
	if r.Failed == 0 && (r.Successful > 0 || r.Total == 0) {
		return nil
	}
	var reason *cause
	if len(r.Failures) > 0 {
		reason = r.Failures[0].Reason
	}
	return fmt.Errorf("%d of %d shards answered: %w", r.Successful, r.Total, newServerError(http.StatusServiceUnavailable, reason, true))
}

// refresh makes every write that has returned visible to searches.
func (t *target) refresh(ctx context.Context) error {
	err := retry(ctx, func() error {
		_, err := t.refreshes.Do(ctx, struct{}{})
		return err
	})
	if err != nil {
		return fmt.Errorf("refreshing: %w", err)
	}
	return nil
}

func (t *target) flushRefresh(ctx context.Context, calls []*coalesce.Call[struct{}, struct{}]) {
	err := t.refreshIndexes(ctx)
	for _, call := range calls {
		call.Err = err
	}
}

// refreshIndexes covers the next index too, as searches may move to it at any
// moment. It goes first: if its alias is gone, they have moved.
func (t *target) refreshIndexes(ctx context.Context) error {
	if known := t.known.Load(); known == nil || known.next != "" {
		if err := t.client.refresh(ctx, nextAlias(t.alias)); err != nil {
			return err
		}
	}
	return t.client.refresh(ctx, t.alias)
}

// refresh does nothing for a name that leads to no index.
func (c *client) refresh(ctx context.Context, name string) error {
	var reply struct {
		Shards shardReport `json:"_shards"`
	}
	if err := c.do(ctx, esapi.IndicesRefreshRequest{Index: paths(name)}, &reply); err != nil && statusOf(err) != http.StatusNotFound {
		return err
	}
	return reply.Shards.err()
}
