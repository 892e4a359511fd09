package bolt

import (
	"crypto/rand"
	"fmt"

	"go.etcd.io/bbolt"
)

// format is the version of everything that this package stores.
const format = "1"

// ownBucket holds all that is not a row: two values and three buckets.
const (
	ownBucket        = "_lockstep"
	formatKey        = "format"
	identityKey      = "identity"
	layoutsBucket    = "layouts"
	indexesBucket    = "indexes"
	tombstonesBucket = "tombstones"
)

func own(tx *bbolt.Tx, bucket string) *bbolt.Bucket {
	return tx.Bucket([]byte(ownBucket)).Bucket([]byte(bucket))
}

// prepareFile sets up a new file, or checks the format of an old one.
func (s *Store) prepareFile(tx *bbolt.Tx) error {
	root := tx.Bucket([]byte(ownBucket))
	if root == nil {
		var err error
		if root, err = createOwnBucket(tx); err != nil {
			return err
		}
	}
	if found := root.Get([]byte(formatKey)); string(found) != format {
		return fmt.Errorf("the file has format %.20q, and this release reads format %s; upgrade lockstep, or backfill into a new file", found, format)
	}
	s.identity = "bolt:" + string(root.Get([]byte(identityKey)))
	return nil
}

func createOwnBucket(tx *bbolt.Tx) (*bbolt.Bucket, error) {
	root, err := tx.CreateBucket([]byte(ownBucket))
	if err != nil {
		return nil, err
	}
	for _, name := range []string{layoutsBucket, indexesBucket, tombstonesBucket} {
		if _, err := root.CreateBucket([]byte(name)); err != nil {
			return nil, err
		}
	}
	if err := root.Put([]byte(formatKey), []byte(format)); err != nil {
		return nil, err
	}
	return root, root.Put([]byte(identityKey), []byte(rand.Text()))
}

// bucketNames returns copies, which stay valid while buckets are deleted.
func bucketNames(parent *bbolt.Bucket) []string {
	var names []string
	cursor := parent.Cursor()
	for name, _ := cursor.First(); name != nil; name, _ = cursor.Next() {
		names = append(names, string(name))
	}
	return names
}
