package elasticsearch

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
)

// errMoved is how a request learns that the target's indexes are not those it
// was made for.
var errMoved = errors.New("the index was replaced or removed during the request")

// ServerError is the cluster's refusal of a request or of one document.
type ServerError struct {
	// Status is the HTTP status.
	Status int
	// Type is the server's name for the failure, such as "mapper_parsing_exception".
	Type string
	// Reason is as much of the server's explanation as cannot hold row values.
	Reason string
}

func (e *ServerError) Error() string {
	text := fmt.Sprintf("%d %s", e.Status, http.StatusText(e.Status))
	for _, part := range []string{e.Type, e.Reason} {
		if part != "" {
			text += ": " + part
		}
	}
	if e.Status == http.StatusUnauthorized {
		text += "; check username and password, or api_key"
	}
	return text
}

// cause is an error as the server writes it.
type cause struct {
	Type, Reason string
	CausedBy     *cause `json:"caused_by"`
}

// aboutTheIndex lists the failures whose reasons never quote a document.
var aboutTheIndex = map[string]bool{
	"circuit_breaking_exception": true,
	"cluster_block_exception":    true,
	"index_closed_exception":     true,
	"index_not_found_exception":  true,
	"security_exception":         true,
}

// aboutAField matches the start of a reason, up to where ids and values follow.
var aboutAField = regexp.MustCompile(`^(?:\[\d+:\d+\] )?(` +
	`failed to parse field \[[^\]]*\] of type \[\w+\]` +
	`|object mapping for \[[^\]]*\] tried to parse` +
	`|mapping set to strict, dynamic introduction of \[[^\]]*\]` +
	`|Document contains at least one immense term in field="[^"]*"` +
	`|Limit of [a-z ]+ \[\d+\]` +
	`|routing is required` +
	`|pipeline with id \[[^\]]*\] does not exist` +
	`|no write index is defined for alias \[[^\]]*\]` +
	`|only write ops with an op_type of create are allowed in data streams)`)

// newServerError describes a refusal. If the request had rows in it, only the
// parts of the reasons that are known to be free of them are kept.
func newServerError(status int, c *cause, hasRows bool) *ServerError {
	err := &ServerError{Status: status}
	if c == nil {
		return err
	}
	err.Type = c.Type
	var reasons []string
	for link := c; link != nil; link = link.CausedBy {
		if !hasRows || aboutTheIndex[link.Type] {
			reasons = append(reasons, link.Reason)
		} else if match := aboutAField.FindStringSubmatch(link.Reason); match != nil {
			reasons = append(reasons, match[1])
		} else if link != c {
			reasons = append(reasons, link.Type)
		}
	}
	err.Reason = strings.Join(reasons, ": ")
	return err
}

// statusOf returns the status of the ServerError in err, or zero.
func statusOf(err error) int {
	if refusal, ok := errors.AsType[*ServerError](err); ok {
		return refusal.Status
	}
	return 0
}

// isTransient reports whether the same request may succeed in a moment.
func isTransient(err error) bool {
	if refusal, ok := errors.AsType[*ServerError](err); ok {
		// A full disk is reported as 429 too, and will not pass within a commit.
		if refusal.Status == http.StatusTooManyRequests {
			return refusal.Type != "cluster_block_exception"
		}
		return refusal.Status >= http.StatusBadGateway && refusal.Status <= http.StatusGatewayTimeout
	}
	return errors.Is(err, errMoved)
}
