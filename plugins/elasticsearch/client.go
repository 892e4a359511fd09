package elasticsearch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	stdsync "sync"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/elastic/elastic-transport-go/v8/elastictransport"
	"github.com/elastic/go-elasticsearch/v8/esapi"
)

const (
	// dialTimeout leaves a commit time to try another node.
	dialTimeout = 2 * time.Second
	// retryFor ends the retries of a call whose context has no earlier deadline.
	retryFor = time.Minute
)

// client sends esapi requests on a bare transport: the full client would
// reject OpenSearch, and only after the request had been applied.
type client struct {
	transport *elastictransport.Client
	// nodes lists the addresses, without credentials.
	nodes string
	close func() error
}

func newClient(config Config) (*client, error) {
	nodes, err := config.nodes()
	if err != nil {
		return nil, err
	}
	tlsConfig, err := config.tls()
	if err != nil {
		return nil, err
	}
	connections := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 32,
		IdleConnTimeout:     50 * time.Second, // below the 60 s of common load balancers
		DisableCompression:  true,
	}
	transport, err := elastictransport.NewClient(
		elastictransport.WithUserAgent("lockstep"),
		elastictransport.WithURLs(nodes...),
		elastictransport.WithBasicAuth(config.Username, config.Password),
		elastictransport.WithAPIKey(config.APIKey),
		elastictransport.WithTransport(connections),
		// The transport only fails over. Its retries by status have no pause,
		// and an empty list of statuses would bring back its default ones.
		elastictransport.WithRetry(len(nodes), 0),
		// Each failure marks a node as dead, which an ended context must not do to all.
		elastictransport.WithRetryOnError(func(request *http.Request, _ error) bool { return request.Context().Err() == nil }),
	)
	if err != nil {
		return nil, err
	}
	addresses := make([]string, len(nodes))
	for i, node := range nodes {
		addresses[i] = strings.ToLower(node.Host) + node.Path
	}
	slices.Sort(addresses)
	return &client{
		transport: transport,
		nodes:     strings.Join(slices.Compact(addresses), ","),
		close: stdsync.OnceValue(func() error {
			defer connections.CloseIdleConnections()
			return transport.Close(context.Background())
		}),
	}, nil
}

// do sends a request once, and decodes its answer into reply unless that is nil.
func (c *client) do(ctx context.Context, request esapi.Request, reply any) error {
	response, err := request.Do(ctx, c.transport)
	if err != nil {
		return fmt.Errorf("no answer from %s: %w", c.nodes, err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return fmt.Errorf("reading the answer of %s: %w", c.nodes, err)
	}
	if response.IsError() {
		var refusal struct{ Error *cause }
		_ = json.Unmarshal(body, &refusal) // a proxy's answer may have no more to give than its status
		_, hasRows := request.(esapi.BulkRequest)
		return newServerError(response.StatusCode, refusal.Error, hasRows)
	}
	if reply != nil && json.Unmarshal(body, reply) != nil {
		return c.stranger()
	}
	return nil
}

func (c *client) stranger() error {
	return fmt.Errorf("the answer of %s is not Elasticsearch's; check the url", c.nodes)
}

// acknowledged sends a change of the cluster's state, and fails unless every
// node has applied it.
func (c *client) acknowledged(ctx context.Context, request esapi.Request) error {
	var reply struct{ Acknowledged *bool }
	if err := c.do(ctx, request, &reply); err != nil {
		return err
	}
	if reply.Acknowledged == nil {
		return c.stranger()
	}
	if !*reply.Acknowledged {
		return &ServerError{Status: http.StatusServiceUnavailable, Reason: "not every node acknowledged the change in time"}
	}
	return nil
}

// retry repeats attempt, with growing pauses, while its failure is one that passes.
func retry(ctx context.Context, attempt func() error) error {
	last := attempt()
	if !isTransient(last) {
		return last
	}
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval, pauses.Multiplier = 20*time.Millisecond, time.Second, 2
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := attempt()
		if !isTransient(err) {
			return struct{}{}, backoff.Permanent(err)
		}
		last = err
		return struct{}{}, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(retryFor))
	err = backoff.LastError(err)
	if err != nil && ctx.Err() != nil && !errors.Is(err, last) {
		return fmt.Errorf("%w, after %w", err, last)
	}
	return err
}

// jsonBody is for values that are known to marshal.
func jsonBody(value any) io.Reader {
	body, _ := json.Marshal(value)
	return bytes.NewReader(body)
}

// paths escapes index names, which esapi copies into the URL as they are.
func paths(names ...string) []string {
	escaped := make([]string, len(names))
	for i, name := range names {
		escaped[i] = url.PathEscape(name)
	}
	return escaped
}

// object is a JSON object.
type object = map[string]any
