package cache

import (
	"bytes"
	"context"
	"encoding/binary"
	"time"

	"github.com/lockstep-sql/lockstep/sync"
)

// shelf is where one piece keeps its values.
type shelf[A comparable, V any] interface {
	// Get returns a value unless it has been erased or has outlived its use.
	Get(context.Context, A) (V, outcome, error)
	Stamp(ctx context.Context, tags []string) (stamp, error)
	// Put keeps a value and reports true, if the stamp is still its tags'.
	Put(context.Context, A, V, stamp) (bool, error)
}

// stamp is the state of some tags at one moment.
type stamp struct {
	// tags is nil if the state is unknown.
	tags []string
	id   string
	// held means that a commit may land at any moment without a further sign.
	held bool
	// tokens is set by the memory store.
	tokens []*token
}

// outcome is what a Get found.
type outcome uint8

const (
	miss outcome = iota
	hit
	expiredHit
)

func (o outcome) String() string { return [...]string{"miss", "hit", "expired"}[o] }

func outcomeAt(age, expiry, lifetime time.Duration) outcome {
	switch {
	case age < expiry:
		return hit
	case age < lifetime:
		return expiredHit
	}
	return miss
}

// storeShelf is one piece's part of a Store. A stored value is the piece's
// signature, the time of the load, and the encoding.
type storeShelf[A comparable, V any] struct {
	store Store
	key   func(A) string
	codec Codec[V]
	// signature differs between programs that define the piece differently, as
	// during a deployment. Neither then uses the other's values.
	signature                     []byte
	watches                       []string
	expiry, lifetime, loadTimeout time.Duration
}

func (s *storeShelf[A, V]) Get(ctx context.Context, args A) (value V, _ outcome, _ error) {
	stored, err := s.store.Get(ctx, s.key(args))
	stored, ours := bytes.CutPrefix(stored, s.signature)
	if err != nil || !ours || len(stored) < 8 {
		return value, miss, err
	}
	err = sync.Guard(func() (err error) {
		value, err = s.codec.Decode(stored[8:])
		return err
	})
	if err != nil {
		return value, miss, &codecError{"decode", err}
	}
	loaded := time.Unix(0, int64(binary.BigEndian.Uint64(stored)))
	return value, outcomeAt(time.Since(loaded), s.expiry, s.lifetime), nil
}

func (s *storeShelf[A, V]) Stamp(ctx context.Context, tags []string) (stamp, error) {
	id, held, err := s.store.Stamp(ctx, s.watches, tags, s.loadTimeout+s.lifetime)
	return stamp{tags: tags, id: id, held: held}, err
}

func (s *storeShelf[A, V]) Put(ctx context.Context, args A, value V, st stamp) (bool, error) {
	var encoded []byte
	err := sync.Guard(func() (err error) {
		encoded, err = s.codec.Encode(value)
		return err
	})
	if err != nil {
		return false, &codecError{"encode", err}
	}
	stored := append(make([]byte, 0, len(s.signature)+8+len(encoded)), s.signature...)
	stored = append(binary.BigEndian.AppendUint64(stored, uint64(time.Now().UnixNano())), encoded...)
	return s.store.Set(ctx, s.key(args), stored, st.tags, st.id, s.lifetime)
}
