package sync

import (
	"context"

	"github.com/lockstep-sql/lockstep/image"
)

// Scanner is a mirror that can read back what it holds, which verify needs.
type Scanner interface {
	// Fetch returns what the sink holds under each key, in the same order, with
	// a nil Row where it holds nothing. It sees every Sync that has returned.
	Fetch(ctx context.Context, table *image.Table, keys []image.Key) ([]Document, error)
	// Scan passes every document that lockstep wrote for the table to visit, a
	// page at a time. It leaves out other tables' documents and those that
	// another program made. A target that does not exist is empty.
	Scan(ctx context.Context, table *image.Table, visit func([]Document) error) error
}

// Remover is a Scanner that can delete a document by its id. Verify uses it for
// documents that no key leads to, such as those left by an earlier mapping.
type Remover interface {
	Remove(ctx context.Context, table *image.Table, ids []string) error
}

// Document is a row as a mirror holds it.
type Document struct {
	// ID equals Table.ID of Row, unless the document is misplaced.
	ID string
	// Row holds the stored values, turned back into the types of package
	// image. A field that is absent is nil, and one that cannot be turned back
	// is Unreadable. JSON text may differ from MySQL's in spacing and key order.
	Row image.Row
	// Extra names the stored fields that the table does not have.
	Extra []string
}

// Unreadable stands in a Document for a value that is not of its column's type.
type Unreadable struct{}

// Rebuilder is a mirror that can replace a target while writes go on.
type Rebuilder interface {
	// Rebuild makes a new, empty copy of the target that the tables share, has
	// every process write to both, calls fill, and then swaps the copies. Fill
	// sends every row to the plugin it is given, as versioned Repair batches.
	// If fill fails, the old copy stays in use.
	Rebuild(ctx context.Context, tables []*image.Table, fill func(context.Context, Plugin) error) error
}
