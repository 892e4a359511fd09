package synctest_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	stdsync "sync"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/sync"
)

// Service is the far end of a Webhook. It ignores a write below the version it holds.
type Service struct {
	mu        stdsync.Mutex
	documents map[[2]string]Document
}

func NewService() *Service { return &Service{documents: map[[2]string]Document{}} }

func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var documents []Document
	if err := json.NewDecoder(r.Body).Decode(&documents); err != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, d := range documents {
		if at := [2]string{d.Target, d.ID}; d.Version >= s.documents[at].Version {
			s.documents[at] = d
		}
	}
	w.WriteHeader(http.StatusNoContent)
}

// Row returns the row under a key, or nil.
func (s *Service) Row(table *image.Table, key image.Key) (row image.Row, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fields := s.documents[[2]string{table.TargetName(), table.ID(table.KeyRow(key))}].Fields
	if fields == nil {
		return nil, nil
	}
	row = make(image.Row, len(table.Columns))
	for i, column := range table.Columns {
		if raw, stored := fields[column.FieldName()]; stored && err == nil {
			row[i], err = column.ParseJSON(raw)
		}
	}
	return row, err
}

// A mirror that applies Batch.Writes needs no code for undo. Webhook's test
// passes it to synctest.Run.
func Example() {
	service := NewService()
	server := httptest.NewServer(service)
	defer server.Close()

	// The driver does this for plugin=webhook&webhook.url=…
	settings, err := sync.ParseSettings([]byte("url: " + server.URL))
	check(err)
	plugin, err := sync.Open(context.Background(), "webhook", settings)
	check(err)

	users := &image.Table{Name: "users", Columns: []image.Column{{Name: "id", Kind: image.KindInt}, {Name: "name"}}, Key: []int{0}}
	batch := &sync.Batch{Version: 2, Changes: []image.Change{{Table: users, After: image.Row{int64(1), "Ada"}}}}
	for _, b := range []*sync.Batch{batch, batch.Inverse()} {
		check(plugin.Sync(context.Background(), b))
		row, err := service.Row(users, image.Key{int64(1)})
		check(err)
		fmt.Println(b.Cause, row)
	}
	// Output:
	// commit [1 Ada]
	// undo []
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
