package audit

import (
	"context"
	"fmt"
	"unicode/utf8"
)

// MaxLabelBytes is the longest actor or request id. A transaction with a longer
// one, or one that is not UTF-8, is refused.
const MaxLabelBytes = 1024

// label is a context key, and its name in errors.
type label string

const (
	actorLabel     label = "actor"
	requestIDLabel label = "request id"
)

// WithActor names who makes the changes of the statements, or of the whole
// transaction, that run with the returned context. A statement's actor takes
// precedence over its transaction's.
func WithActor(ctx context.Context, actor string) context.Context {
	return context.WithValue(ctx, actorLabel, actor)
}

// WithRequestID is WithActor for the id of the request that is being served.
func WithRequestID(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, requestIDLabel, id)
}

type author struct{ actor, requestID string }

func authorOf(statement, transaction context.Context) (a author, err error) {
	if a.actor, err = actorLabel.read(statement, transaction); err == nil {
		a.requestID, err = requestIDLabel.read(statement, transaction)
	}
	return a, err
}

func (l label) read(statement, transaction context.Context) (string, error) {
	text, found := statement.Value(l).(string)
	if !found {
		text, _ = transaction.Value(l).(string)
	}
	if len(text) > MaxLabelBytes || !utf8.ValidString(text) {
		return "", fmt.Errorf("audit: the %s must be UTF-8 of at most %d bytes", l, MaxLabelBytes)
	}
	return text, nil
}
