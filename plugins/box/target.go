package box

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lockstep-sql/lockstep/image"
)

// TableField ends the primary key of a space that several tables share, and
// holds the table's id prefix.
const TableField = "_table"

// target is a table together with the rules of its space.
type target struct {
	*image.Table
	indexes  []index
	sharding sharding
	shards   int
	// assumed describes sharding if that is only the default, and could matter.
	assumed string
	// shardColumns are the columns that sharding reads.
	shardColumns []int
	// keyDecidesShard means that a row never moves.
	keyDecidesShard bool
}

func (p *Plugin) targetOf(table *image.Table) (*target, error) {
	t := &target{Table: table, shards: p.cluster.Shards(), keyDecidesShard: true}
	if model := p.models[table.TargetName()]; model != nil {
		t.sharding, t.indexes = model.sharding, model.indexes[1:]
	} else if t.sharding.fields = p.shardBy[table.TargetName()]; t.sharding.fields == nil {
		t.sharding.fields = t.keyFields()[:len(table.Key)]
		if t.shards > 1 {
			t.assumed = t.sharding.describe(t.shards)
		}
	}
	for _, field := range t.sharding.fields {
		column, err := columnNamed(table, field)
		if err != nil {
			return nil, fmt.Errorf("choosing a shard: %w", err)
		}
		t.shardColumns = append(t.shardColumns, column)
		t.keyDecidesShard = t.keyDecidesShard && (t.shards == 1 || slices.Contains(table.Key, column))
	}
	return t, nil
}

func (t *target) keyFields() []string {
	fields := make([]string, len(t.Key), len(t.Key)+1)
	for i, column := range t.Key {
		fields[i] = t.Columns[column].FieldName()
	}
	if t.IDPrefix != "" {
		fields = append(fields, TableField)
	}
	return fields
}

func (t *target) packKey(row image.Row) []byte {
	key := storeColumns(row, t.Key)
	if t.IDPrefix != "" {
		key = append(key, stringValue(t.IDPrefix))
	}
	return pack(key)
}

func (t *target) shardOf(row image.Row) (int, error) {
	if t.shards == 1 {
		return 0, nil
	}
	number, err := t.sharding.pick(storeColumns(row, t.shardColumns), t.shards)
	if err == nil && number == AllShards {
		err = errors.New("the shard function must choose one shard for a row")
	}
	if err != nil {
		return 0, fmt.Errorf("space %s: %w", t.TargetName(), err)
	}
	return number, nil
}

// sameShape reports whether two descriptions of a table give the same tuples.
func sameShape(a, b *image.Table) bool {
	return a == b || a.IDPrefix == b.IDPrefix && slices.Equal(a.Key, b.Key) && slices.Equal(a.Columns, b.Columns)
}

type placementKey struct{ schema, table, space string }

func placementKeyOf(table *image.Table) placementKey {
	return placementKey{table.Schema, table.Name, table.TargetName()}
}

// placement says where a table's columns go in the tuples of one instance. The
// space's format is the authority, and each write proves with the token that it
// was laid out for the format in force.
type placement struct {
	table *image.Table
	token string
	// positions has one entry for each column, and one more for TableField.
	positions []int
	width     int
}

// place creates or extends the table's space, unless this connection has.
func (t *target) place(ctx context.Context, conn *connection) (*placement, error) {
	key := placementKeyOf(t.Table)
	if cached, ok := conn.placements.Load(key); ok && sameShape(cached.(*placement).table, t.Table) {
		return cached.(*placement), nil
	}
	var names []string
	fields, indexes := []map[string]string{}, []map[string]any{}
	addField := func(name, fieldType string) {
		names = append(names, name)
		fields = append(fields, map[string]string{"name": name, "type": fieldType})
	}
	for _, column := range t.Columns {
		addField(column.FieldName(), columnType(column.Kind))
	}
	if t.IDPrefix != "" {
		if slices.Contains(names, TableField) {
			return nil, fmt.Errorf("table %s shares its space, which needs the field %s; rename that column", t, TableField)
		}
		addField(TableField, typeString)
	}
	for _, index := range t.indexes {
		indexes = append(indexes, map[string]any{"name": index.Name, "fields": index.Fields})
	}
	var answer struct {
		Token  string   `msgpack:"token"`
		Fields []string `msgpack:"fields"`
	}
	want := map[string]any{
		"fields": fields, "key": t.keyFields(), "indexes": indexes,
		"sharding": t.sharding.describe(t.shards), "assumed": t.assumed,
	}
	if err := conn.call(ctx, &answer, "prepare", t.TargetName(), want); err != nil {
		return nil, fmt.Errorf("preparing space %s: %w", t.TargetName(), err)
	}
	placed := &placement{table: t.Table, token: answer.Token, width: len(answer.Fields)}
	for _, name := range names {
		placed.positions = append(placed.positions, slices.Index(answer.Fields, name))
	}
	conn.placements.Store(key, placed)
	return placed, nil
}

// packRow lays a row out in scratch, a tuple of the placement's width.
func (p *placement) packRow(row image.Row, scratch tuple) []byte {
	for i, column := range row {
		scratch[p.positions[i]] = storeColumn(column)
	}
	if p.table.IDPrefix != "" {
		scratch[p.positions[len(row)]] = stringValue(p.table.IDPrefix)
	}
	return pack(scratch)
}
