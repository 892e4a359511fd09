package box

import (
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/sync"
)

// keysPerRequest keeps Fetch and Remove from holding the server's one thread for long.
const keysPerRequest = 1000

// A tuple on the wrong shard is reported under its id and a suffix that no id
// has. The version lets Remove spare a row that has since moved there.
const misplacedFormat = "%s%%shard=%d,version=%d"

var misplacedID = regexp.MustCompile(`^(.*)%shard=(\d+),version=(\d+)$`)

// page is the answer to a fetch or a scan.
type page struct {
	Fields []string    `msgpack:"fields"`
	Rows   []storedRow `msgpack:"rows"`
	Last   string      `msgpack:"last"`
}

type storedRow struct {
	Position int // among the keys of a fetch
	ID       string
	Version  uint64
	Tuple    tuple
}

// Fetch returns the tuples under the keys. One on the wrong shard counts as absent.
func (p *Plugin) Fetch(ctx context.Context, table *image.Table, keys []image.Key) ([]sync.Document, error) {
	t, err := p.targetOf(table)
	if err != nil {
		return nil, named(err)
	}
	documents := make([]sync.Document, 0, len(keys))
	for chunk := range slices.Chunk(keys, keysPerRequest) {
		packed, first := make([]string, len(chunk)), len(documents)
		for i, key := range chunk {
			row := table.KeyRow(key)
			packed[i] = string(t.packKey(row))
			documents = append(documents, sync.Document{ID: table.ID(row)})
		}
		pages := make([]page, t.shards)
		err := p.cluster.onMasters(ctx, p.cluster.shards, func(conn *connection) error {
			return conn.call(ctx, &pages[conn.Shard], "fetch", table.TargetName(), t.assumed, t.keyFields(), packed)
		})
		if err != nil {
			return nil, named(err)
		}
		for number, found := range pages {
			for i, document := range t.documents(found) {
				if slot := &documents[first+found.Rows[i].Position]; t.belongsOn(number, document.Row) {
					slot.Row, slot.Extra = document.Row, document.Extra
				}
			}
		}
	}
	return documents, nil
}

// Scan visits the tuples that the plugin wrote for the table, shard by shard.
func (p *Plugin) Scan(ctx context.Context, table *image.Table, visit func([]sync.Document) error) error {
	t, err := p.targetOf(table)
	if err != nil {
		return named(err)
	}
	for _, s := range p.cluster.shards {
		for after := ""; ; {
			var found page
			err := s.use(ctx, s.masters, func(conn *connection) error {
				return conn.call(ctx, &found, "scan", table.TargetName(), t.assumed, table.String(), after)
			})
			if err != nil {
				return named(err)
			}
			if after = found.Last; after == "" {
				break
			}
			documents := t.documents(found)
			for i, document := range documents {
				if !t.belongsOn(s.number, document.Row) {
					documents[i].ID = fmt.Sprintf(misplacedFormat, document.ID, s.number, found.Rows[i].Version)
				}
			}
			if len(documents) == 0 {
				continue
			}
			if err := visit(documents); err != nil {
				return err
			}
		}
	}
	return nil
}

// Remove deletes tuples by the ids that Scan gave.
func (p *Plugin) Remove(ctx context.Context, table *image.Table, ids []string) error {
	for chunk := range slices.Chunk(ids, keysPerRequest) {
		err := p.cluster.onMasters(ctx, p.cluster.shards, func(conn *connection) error {
			rows := []any{}
			for _, id := range chunk {
				if parts := misplacedID.FindStringSubmatch(id); parts == nil {
					rows = append(rows, id, uint64(math.MaxUint64))
				} else if version, err := strconv.ParseUint(parts[3], 10, 64); err == nil && parts[2] == strconv.Itoa(conn.Shard) {
					rows = append(rows, parts[1], version)
				}
			}
			return conn.call(ctx, &ignored{}, "remove", table.TargetName(), p.tombstoneLifetime.Seconds(), rows)
		})
		if err != nil {
			return named(err)
		}
	}
	return nil
}

func (t *target) belongsOn(number int, row image.Row) bool {
	home, err := t.shardOf(row)
	return err == nil && home == number
}

func (t *target) documents(found page) []sync.Document {
	columnOf := make(map[string]int, len(t.Columns))
	for i, column := range t.Columns {
		columnOf[column.FieldName()] = i
	}
	documents := make([]sync.Document, len(found.Rows))
	for i, stored := range found.Rows {
		document := sync.Document{ID: stored.ID, Row: make(image.Row, len(t.Columns))}
		for position, field := range stored.Tuple {
			var name string
			if position < len(found.Fields) {
				name = found.Fields[position]
			} else {
				name = "#" + strconv.Itoa(position+1)
			}
			if column, ok := columnOf[name]; ok {
				document.Row[column] = loadColumn(t.Columns[column], field)
			} else if field.kind != kindNull && name != TableField {
				document.Extra = append(document.Extra, name)
			}
		}
		documents[i] = document
	}
	return documents
}
