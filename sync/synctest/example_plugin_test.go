package synctest_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/sync"
)

// Webhook posts each batch to a service that keeps one document for each row.
type Webhook struct {
	URL string `yaml:"url"`
}

// Document is what the service stores. With no fields, it is a delete.
type Document struct {
	Target  string                     `json:"target"`
	ID      string                     `json:"id"`
	Version uint64                     `json:"version,string"`
	Fields  map[string]json.RawMessage `json:"fields,omitempty"`
}

func init() {
	sync.Register("webhook", func(_ context.Context, settings sync.Settings) (sync.Plugin, error) {
		var w Webhook
		if err := settings.Decode(&w); err != nil {
			return nil, err
		}
		if u, err := url.Parse(w.URL); err != nil || u.Host == "" || u.User != nil {
			return nil, errors.New("url must be of the form https://host/path")
		}
		return w, nil
	})
}

// Identity keeps this service's intents apart from another's.
func (w Webhook) Identity() string { return "webhook:" + w.URL }

// Sync serves commits, undos and repairs alike.
func (w Webhook) Sync(ctx context.Context, batch *sync.Batch) error {
	var documents []Document
	for _, write := range batch.Writes() {
		document := Document{Target: write.Table.TargetName(), ID: write.ID, Version: batch.Version}
		if !write.Delete {
			document.Fields = map[string]json.RawMessage{}
			for i, column := range write.Table.Columns {
				document.Fields[column.FieldName()] = image.AppendJSON(nil, write.Row[i])
			}
		}
		documents = append(documents, document)
	}
	body, err := json.Marshal(documents)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.URL, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusNoContent {
		return fmt.Errorf("webhook: the service answered %s", response.Status)
	}
	return nil
}
