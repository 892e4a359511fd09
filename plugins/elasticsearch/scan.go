package elasticsearch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/elastic/go-elasticsearch/v8/esapi"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/plugins/internal/docstore"
	"github.com/lockstep-sql/lockstep/sync"
)

const (
	pageSize = 1000
	// scrollKeepAlive is how long the visit of one page may take.
	scrollKeepAlive = 10 * time.Minute
	// cleanupTimeout bounds the tidying that follows a call, even a cancelled one.
	cleanupTimeout = 30 * time.Second
)

// hit is a document in the answer to a get or a search.
type hit[Source any] struct {
	ID      string `json:"_id"`
	Version uint64 `json:"_version"`
	Routing string `json:"_routing"`
	Source  Source `json:"_source"`
	Found   bool
	Error   *cause
}

// Fetch returns the documents under the keys, whether or not they are searchable yet.
func (p *Plugin) Fetch(ctx context.Context, table *image.Table, keys []image.Key) ([]sync.Document, error) {
	t, l, ids := p.target(table.TargetName()), p.layout(table), docstore.IDs(table, keys)
	hits, err := t.get(ctx, ids)
	if err != nil {
		return nil, t.wrap(err)
	}
	documents := make([]sync.Document, len(ids))
	for i, h := range hits {
		if documents[i].ID = ids[i]; h.Found {
			documents[i] = l.decode(ids[i], h.Source)
		}
	}
	return documents, nil
}

// Scan visits the documents whose marker names the table, as they were when it began.
func (p *Plugin) Scan(ctx context.Context, table *image.Table, visit func([]sync.Document) error) error {
	t, l := p.target(table.TargetName()), p.layout(table)
	var live *index
	err := retry(ctx, func() (err error) {
		live, _, err = t.find(ctx)
		return err
	})
	if err != nil || live == nil {
		return t.wrap(err)
	}
	return t.wrap(scroll(ctx, t.client, live, "filter", []string{l.Owner}, func(hits []hit[source]) error {
		var documents []sync.Document
		for _, h := range hits {
			if h.Source.owner() == l.Owner {
				documents = append(documents, l.decode(h.ID, h.Source))
			}
		}
		if documents == nil {
			return nil
		}
		return visit(documents)
	}))
}

// Remove deletes those of the documents whose marker names the table.
func (p *Plugin) Remove(ctx context.Context, table *image.Table, ids []string) error {
	t, owner := p.target(table.TargetName()), table.String()
	hits, err := t.get(ctx, ids, docstore.Marker)
	if err != nil {
		return t.wrap(err)
	}
	var deletes []action
	for _, h := range hits {
		if h.Found && h.Source.owner() == owner {
			// Under the version that was read, it cannot take a later write with it.
			deletes = append(deletes, action{owner: owner, id: h.ID, version: h.Version})
		}
	}
	if err := t.write(ctx, nil, deletes); err != nil || deletes == nil {
		return t.wrap(err)
	}
	return t.wrap(t.refresh(ctx))
}

// get reads documents by id, with only the given fields if there are any.
func (t *target) get(ctx context.Context, ids []string, fields ...string) ([]hit[source], error) {
	hits := make([]hit[source], 0, len(ids))
	for page := range slices.Chunk(ids, pageSize) {
		err := retry(ctx, func() error {
			got, err := t.getPage(ctx, page, fields)
			hits = append(hits, got...)
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("reading documents: %w", err)
		}
	}
	return hits, nil
}

func (t *target) getPage(ctx context.Context, ids, fields []string) ([]hit[source], error) {
	var reply struct{ Docs []hit[source] }
	request := esapi.MgetRequest{Index: paths(t.alias)[0], Body: jsonBody(object{"ids": ids}), SourceIncludes: fields}
	if err := t.client.do(ctx, request, &reply); err != nil {
		return nil, err
	}
	if len(reply.Docs) != len(ids) {
		return nil, errors.New("the answer does not list each document")
	}
	failed := slices.IndexFunc(reply.Docs, func(h hit[source]) bool { return h.Error != nil })
	if failed < 0 {
		return reply.Docs, nil
	}
	// A failed get has no status.
	switch reason := reply.Docs[failed].Error; reason.Type {
	case "index_not_found_exception":
		if live, _, err := t.find(ctx); err != nil {
			return nil, err
		} else if live != nil {
			return nil, errMoved
		}
		return make([]hit[source], len(ids)), nil
	case "no_shard_available_action_exception", "illegal_index_shard_state_exception", "shard_not_found_exception",
		"es_rejected_execution_exception", "rejected_execution_exception":
		return nil, newServerError(http.StatusServiceUnavailable, reason, true)
	default:
		return nil, newServerError(http.StatusInternalServerError, reason, true)
	}
}

// scroll pages through a snapshot of an index; the two products' newer ways of
// paging differ. Clause is "filter" for the documents of the owners, or
// "must_not" for all others. It only narrows the search where the marker is
// searchable, so visit must check each document.
func scroll[Source source | json.RawMessage](
	ctx context.Context, c *client, x *index, clause string, owners []string, visit func([]hit[Source]) error,
) error {
	query := object{"match_all": object{}}
	if marker := x.field(docstore.Marker); len(marker) == 1 && marker["type"] == "keyword" {
		query = object{"bool": object{clause: object{"terms": object{docstore.Marker: owners}}}}
	}
	if err := retry(ctx, func() error { return c.refresh(ctx, x.name) }); err != nil {
		return fmt.Errorf("refreshing: %w", err)
	}
	var request esapi.Request = esapi.SearchRequest{
		Index: paths(x.name), Scroll: scrollKeepAlive,
		Body: jsonBody(object{"query": query, "size": pageSize, "sort": "_doc", "version": true}),
	}
	var scrollID string
	defer func() {
		if scrollID != "" {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
			defer cancel()
			_ = c.do(ctx, esapi.ClearScrollRequest{Body: jsonBody(object{"scroll_id": scrollID})}, nil) // it also expires
		}
	}()
	for seen := 0; ; {
		var reply struct {
			ScrollID string      `json:"_scroll_id"`
			Shards   shardReport `json:"_shards"`
			Hits     struct {
				Total struct{ Value int }
				Hits  []hit[Source]
			}
		}
		err := c.do(ctx, request, &reply)
		if err == nil {
			scrollID, err = reply.ScrollID, reply.Shards.err()
		}
		if err != nil {
			return fmt.Errorf("scanning: %w", err)
		}
		// A page that is asked for again after a dropped connection is skipped.
		if len(reply.Hits.Hits) == 0 && seen < reply.Hits.Total.Value || reply.Shards.Successful < reply.Shards.Total {
			return errors.New("scanning: a page or a shard was lost; try again")
		}
		if err := visit(reply.Hits.Hits); err != nil {
			return err
		}
		if seen += len(reply.Hits.Hits); seen >= reply.Hits.Total.Value {
			return nil
		}
		request = esapi.ScrollRequest{Scroll: scrollKeepAlive, Body: jsonBody(object{"scroll_id": scrollID})}
	}
}
