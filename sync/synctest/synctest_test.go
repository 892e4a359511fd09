package synctest_test

import (
	"context"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/sync"
	"github.com/lockstep-sql/lockstep/sync/synctest"
)

func TestWebhook(t *testing.T) {
	service := NewService()
	server := httptest.NewServer(service)
	defer server.Close()

	synctest.Run(t, synctest.Harness{
		Open: func(*testing.T, []*image.Table) sync.Plugin { return Webhook{URL: server.URL} },
		Read: func(_ context.Context, _ sync.Plugin, table *image.Table, key image.Key) (image.Row, error) {
			return service.Row(table, key)
		},
		Fencing: synctest.FenceDeletes,
	})
}

// faults maps a test of the suite to a mistake that it must catch.
var faults = map[string]func(*sync.Batch, *image.Change){
	"Undo": func(b *sync.Batch, c *image.Change) {
		if b.Cause == sync.Undo {
			*c = c.Inverse()
		}
	},
	"KeyChange": func(_ *sync.Batch, c *image.Change) {
		if c.After != nil {
			c.Before = nil
		}
	},
	"StaleWrites": func(b *sync.Batch, _ *image.Change) { b.Version = uint64(float64(b.Version)) },
	"Values/int": func(_ *sync.Batch, c *image.Change) {
		if n, ok := c.After[1].(int64); ok {
			c.After = image.Row{c.After[0], int64(float64(n))}
		}
	},
}

// Each faulty plugin runs in a child process, where failing is the right outcome.
func TestSuiteCatchesFaults(t *testing.T) {
	const variable = "SYNCTEST_FAULT"
	if fault := faults[os.Getenv(variable)]; fault != nil {
		service := NewService()
		server := httptest.NewServer(service)
		defer server.Close()
		faulty := sync.Func(func(ctx context.Context, batch *sync.Batch) error {
			batch = &sync.Batch{Cause: batch.Cause, Version: batch.Version, Changes: slices.Clone(batch.Changes)}
			for i := range batch.Changes {
				fault(batch, &batch.Changes[i])
			}
			return Webhook{URL: server.URL}.Sync(ctx, batch)
		})
		synctest.Run(t, synctest.Harness{
			Open: func(*testing.T, []*image.Table) sync.Plugin { return faulty },
			Read: func(_ context.Context, _ sync.Plugin, table *image.Table, key image.Key) (image.Row, error) {
				return service.Row(table, key)
			},
			Fencing: synctest.FenceDocuments,
		})
		return
	}
	for name := range faults {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name()+"/"+name)
		child.Env = append(os.Environ(), variable+"="+name)
		if output, _ := child.CombinedOutput(); !strings.Contains(string(output), "--- FAIL: "+t.Name()+"/"+name) {
			t.Errorf("%s missed its fault:\n%s", name, output)
		}
	}
}

func TestDocsShowTheExample(t *testing.T) {
	code, err := os.ReadFile("example_plugin_test.go")
	check(err)
	page, err := os.ReadFile("../../docs/plugins.md")
	check(err)
	if _, plugin, _ := strings.Cut(string(code), "\n"); !strings.Contains(string(page), plugin) {
		t.Error("docs/plugins.md differs from example_plugin_test.go")
	}
}
