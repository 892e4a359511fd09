package elasticsearch

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/testserver"
	dt "github.com/lockstep-sql/lockstep/plugins/internal/docstore/docstoretest"
	"github.com/lockstep-sql/lockstep/sync"
	"github.com/lockstep-sql/lockstep/sync/synctest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// cluster is the real server, with a prefix whose indexes are deleted when the test ends.
type cluster struct {
	testing.TB
	url, prefix string
	http        *http.Client
}

func newCluster(t testing.TB) cluster {
	t.Helper()
	c := cluster{t, testserver.Env(t, "LOCKSTEP_TEST_ELASTICSEARCH"), testserver.Name() + "_", &http.Client{Transport: &http.Transport{}}}
	t.Cleanup(func() {
		if names := c.indexes(); len(names) > 0 {
			for page := range slices.Chunk(paths(names...), 20) {
				c.call("DELETE", strings.Join(page, ","), "")
			}
		}
		c.http.CloseIdleConnections()
	})
	return c
}

// open stands for one more process.
func (c cluster) open(change ...func(*Config)) *Plugin {
	c.Helper()
	config := Config{URL: []string{c.url}, Prefix: c.prefix}
	for _, change := range change {
		change(&config)
	}
	p, err := New(config)
	dt.Must(c, err)
	p.searchGrace /= 50
	c.Cleanup(func() { dt.Must(c, p.Close()) })
	return p
}

func (c cluster) alias(table *image.Table) string { return c.prefix + table.TargetName() }

// call makes a request as a user would, which must succeed.
func (c cluster) call(method, path, body string) object {
	c.Helper()
	request, err := http.NewRequestWithContext(context.Background(), method, c.url+"/"+path, strings.NewReader(body))
	dt.Must(c, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	dt.Must(c, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	dt.Must(c, err)
	if response.StatusCode >= http.StatusMultipleChoices {
		c.Fatalf("%s %s: %s", method, path, text)
	}
	var reply object
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	dt.Must(c, decoder.Decode(&reply))
	return reply
}

func (c cluster) indexes() []string {
	c.Helper()
	return slices.Sorted(maps.Keys(c.call("GET", c.prefix+"*/_alias", "")))
}

// finds checks the ids that a search returns, with no refresh before it.
func (c cluster) finds(alias, query string, want ...string) {
	c.Helper()
	var got []string
	for _, h := range child(c.call("POST", url.PathEscape(alias)+"/_search", `{"query":`+query+`}`), "hits")["hits"].([]any) {
		got = append(got, h.(object)["_id"].(string))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		c.Errorf("%s finds %q, want %q", query, got, want)
	}
}

// describe returns the one index behind a name.
func (c cluster) describe(name string) *index {
	c.Helper()
	found, err := c.open().client.describe(c.Context(), name)
	if err != nil || found[0] == nil {
		c.Fatalf("describing %s: %v, %v", name, found, err)
	}
	return found[0]
}

const everything = `{"match_all":{}}`

func TestConformance(t *testing.T) {
	t.Parallel()
	p := newCluster(t).open()
	synctest.Run(t, synctest.Harness{
		Open:    func(*testing.T, []*image.Table) sync.Plugin { return p },
		Fencing: synctest.FenceDeletes,
	})
}
