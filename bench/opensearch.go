package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/lockstep-sql/lockstep/plugins/elasticsearch"
	"github.com/lockstep-sql/lockstep/sync"
)

// orderMapping is what the plugin gives these columns, so that every variant indexes as much.
const orderMapping = `{"mappings": {"properties": {
	"id": {"type": "long"}, "customer_id": {"type": "long"}, "stamp": {"type": "long"}, "placed": {"type": "date"},
	"status": {"type": "text", "fields": {"keyword": {"type": "keyword"}}},
	"note": {"type": "text", "fields": {"keyword": {"type": "keyword"}}},
	"total": {"type": "double", "fields": {"keyword": {"type": "keyword"}}}}}}`

// index is a store in OpenSearch or Elasticsearch, with the server's default settings.
type index struct {
	url, prefix, name string
	http              *http.Client
}

func openIndex(t *table) (store, error) {
	url, err := serverAddress("LOCKSTEP_TEST_ELASTICSEARCH")
	prefix := freshName() + "_"
	return &index{
		url: strings.TrimRight(url, "/"), prefix: prefix, name: prefix + t.name,
		http: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: manyClients}},
	}, err
}

func (x *index) plugin() (sync.Plugin, error) {
	return elasticsearch.New(elasticsearch.Config{URL: []string{x.url}, Prefix: x.prefix})
}

// do sends a request, and decodes the answer into reply unless that is nil.
func (x *index) do(ctx context.Context, method, path string, body []byte, reply any) error {
	request, err := http.NewRequestWithContext(ctx, method, x.url+"/"+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := x.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode >= http.StatusMultipleChoices:
		return fmt.Errorf("%s /%s: %s: %.300s", method, path, response.Status, answer)
	case reply != nil:
		return json.Unmarshal(answer, reply)
	}
	return nil
}

func (x *index) create(ctx context.Context) error {
	return x.do(ctx, http.MethodPut, x.name, []byte(orderMapping), nil)
}

func (x *index) put(ctx context.Context, row []any) error {
	source, err := json.Marshal(orderOf(row))
	if err != nil {
		return err
	}
	return x.do(ctx, http.MethodPut, fmt.Sprint(x.name, "/_doc/", row[0], "?refresh=true"), source, nil)
}

func encodeBulk(rows [][]any) ([]byte, error) {
	var body bytes.Buffer
	for _, row := range rows {
		fmt.Fprintf(&body, `{"index":{"_id":"%d"}}`+"\n", row[0])
		if err := json.NewEncoder(&body).Encode(orderOf(row)); err != nil {
			return nil, err
		}
	}
	return body.Bytes(), nil
}

func (x *index) sendBulk(ctx context.Context, body []byte) error {
	var reply struct{ Errors bool }
	if err := x.do(ctx, http.MethodPost, x.name+"/_bulk?filter_path=errors", body, &reply); err != nil {
		return err
	} else if reply.Errors {
		return errors.New("the bulk API rejected a document")
	}
	return nil
}

// bulk's load creates the index and refreshes it once, as backfill does.
func (x *index) bulk(rows [][]any) (func(context.Context) error, error) {
	send, err := inChunks(rows, encodeBulk, x.sendBulk)
	return func(ctx context.Context) error {
		if err := x.create(ctx); err != nil {
			return err
		} else if err := send(ctx); err != nil {
			return err
		}
		return x.do(ctx, http.MethodPost, x.name+"/_refresh", nil, nil)
	}, err
}

func (x *index) count(ctx context.Context, since int64) (int64, error) {
	var reply struct{ Count int64 }
	err := x.do(ctx, http.MethodPost, x.name+"/_count", fmt.Appendf(nil, `{"query":{"range":{"stamp":{"gte":%d}}}}`, since), &reply)
	return reply.Count, err
}

func (x *index) version(ctx context.Context) (string, error) {
	var reply struct {
		Version struct{ Distribution, Number string }
	}
	err := x.do(ctx, http.MethodGet, "", nil, &reply)
	if reply.Version.Distribution == "opensearch" {
		return "OpenSearch " + reply.Version.Number, err
	}
	return "Elasticsearch " + reply.Version.Number, err
}

func (x *index) drop() error {
	defer x.http.CloseIdleConnections()
	ctx := context.Background()
	var indexes map[string]any
	err := x.do(ctx, http.MethodGet, x.prefix+"*/_alias", nil, &indexes)
	for name := range indexes {
		err = errors.Join(err, x.do(ctx, http.MethodDelete, name, nil, nil))
	}
	return err
}
