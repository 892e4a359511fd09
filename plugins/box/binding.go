package box

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tarantool/go-tarantool/v3"
	"github.com/vmihailenco/msgpack/v5"
)

// The system views, which show a user the spaces that it has a grant on.
const (
	spacesView       = 281
	spacesViewByName = 2
	indexesView      = 289
)

// storedFormat is FORMAT of procedure.lua.
const storedFormat = 1

// binding is a model matched with a space of one instance. Ids differ between
// shards, and so may the order of a mirror's fields.
type binding struct {
	id     uint32
	name   string
	mirror bool
	format []fieldDefinition
	// fieldAt has the model's field, or nil, for each position of a tuple.
	fieldAt []*field
	// absent holds the fields that a mirror does not have yet.
	absent []*field
	// indexIDs has the id of each index of the model, or -1 if the space lacks it.
	indexIDs []int
	madeAt   time.Time
}

type spaceDefinition struct {
	ID, Owner    uint32
	Name, Engine string
	FieldCount   uint32
	Options      msgpack.RawMessage
	Format       []fieldDefinition
}

// fieldDefinition has the sync plugin's marks if it is a mirror's first field.
type fieldDefinition struct {
	Name     string `msgpack:"name"`
	Type     string `msgpack:"type"`
	Version  int    `msgpack:"lockstep"`
	Sharding string `msgpack:"lockstep_sharding"`
}

type indexDefinition struct {
	SpaceID, ID int
	Name, Type  string
	Options     struct {
		Unique bool `msgpack:"unique"`
	}
	Parts []indexPart
}

// indexPart is the position of a part's field, or -1 for a path inside one.
type indexPart int

// DecodeMsgpack reads both of Tarantool's forms: [field, type] and a map.
func (p *indexPart) DecodeMsgpack(d *msgpack.Decoder) error {
	var part struct {
		Field int    `msgpack:"field"`
		Type  string `msgpack:"type"`
	}
	var inner struct {
		Path string `msgpack:"path"`
	}
	raw, err := d.DecodeRaw()
	if err == nil {
		err = msgpack.Unmarshal(raw, &part)
	}
	if *p = indexPart(part.Field); msgpack.Unmarshal(raw, &inner) == nil && inner.Path != "" {
		*p = -1
	}
	return err
}

// bound runs work with the model's binding, and once more with a fresh one if
// that turns out to be stale.
func (c *connection) bound(ctx context.Context, l *layout, shards int, work func(*binding) error) error {
	if cached, ok := c.bindings.Load(l); ok {
		if b := cached.(*binding); time.Since(b.madeAt) < recheckAfter {
			if err := work(b); !errors.Is(err, errStale) {
				return err
			}
		}
	}
	b, err := c.bind(ctx, l, shards)
	if err != nil {
		return err
	}
	c.bindings.Store(l, b)
	return work(b)
}

func (c *connection) bind(ctx context.Context, l *layout, shards int) (*binding, error) {
	request := tarantool.NewSelectRequest(spacesView).Index(spacesViewByName).Key([]any{l.name})
	if l.number != 0 {
		request = request.Index(0).Key(idKey(l.number))
	}
	var spaces []spaceDefinition
	if err := c.do(ctx, request, &spaces); err != nil {
		return nil, err
	}
	if len(spaces) == 0 {
		return nil, fmt.Errorf("%s has no such space, or the user has no grant on it", c.Address)
	}
	space := spaces[0]
	var indexes []indexDefinition
	if err := c.do(ctx, tarantool.NewSelectRequest(indexesView).Index(0).Key(idKey(space.ID)), &indexes); err != nil {
		return nil, err
	}
	b := &binding{id: space.ID, name: space.Name, format: space.Format, madeAt: time.Now()}
	if err := b.check(l, space, shards); err != nil {
		return nil, fmt.Errorf("on %s, %w", c.Address, err)
	}
	if err := b.placeFields(l, space); err != nil {
		return nil, fmt.Errorf("on %s, %w", c.Address, err)
	}
	for i, wanted := range l.indexes {
		b.indexIDs = append(b.indexIDs, b.findIndex(wanted, i == 0, indexes))
	}
	if b.indexIDs[0] < 0 {
		return nil, fmt.Errorf("on %s, the primary key is not %v", c.Address, l.indexes[0].Fields)
	}
	return b, nil
}

// idKey uses the shortest encoding. Given a uint32 in its fixed five bytes,
// Tarantool 2.6 finds nothing in _vindex.
func idKey(id uint32) tuple { return tuple{uintValue(uint64(id))} }

func (b *binding) check(l *layout, space spaceDefinition, shards int) error {
	if l.name != "" && l.name != space.Name {
		return fmt.Errorf("space %d is named %s", space.ID, space.Name)
	}
	if len(space.Format) == 0 || space.Format[0].Version == 0 {
		return nil
	}
	b.mirror = true
	switch marks, ours := space.Format[0], l.sharding.describe(shards); {
	case marks.Version != storedFormat:
		return fmt.Errorf("the space is stored in format %d, and this release knows format %d", marks.Version, storedFormat)
	case shards > 1 && marks.Sharding != "" && marks.Sharding != ours:
		return fmt.Errorf("the sync plugin shards by %s, and the description by %s", marks.Sharding, ours)
	}
	return nil
}

func (b *binding) placeFields(l *layout, space spaceDefinition) error {
	b.mirror = b.mirror || l.mirror
	positions := map[string]int{}
	for position, stored := range space.Format {
		positions[stored.Name] = position
	}
	if b.mirror {
		b.fieldAt = make([]*field, len(space.Format))
	} else {
		b.fieldAt = make([]*field, l.width())
	}
	for _, f := range l.fields {
		switch position, named := positions[f.name]; {
		case b.mirror && !named:
			b.absent = append(b.absent, f)
		case b.mirror:
			b.fieldAt[position] = f
		case named && position != f.position:
			return fmt.Errorf("field %s is number %d, and the description says %d", f.name, position+1, f.position+1)
		default:
			b.fieldAt[f.position] = f
		}
	}
	return nil
}

// findIndex goes by fields, so that an index of the same name over other fields
// is never searched by mistake. The name only settles a tie.
func (b *binding) findIndex(wanted index, primary bool, indexes []indexDefinition) int {
	id := -1
	for _, have := range indexes {
		sameFields := slices.EqualFunc(have.Parts, wanted.fields, func(part indexPart, f *field) bool {
			return part >= 0 && int(part) < len(b.fieldAt) && b.fieldAt[part] == f
		})
		uniqueEnough := have.Options.Unique || !wanted.Unique || b.mirror
		if sameFields && uniqueEnough && (!primary || have.ID == 0) && (id < 0 || have.Name == wanted.Name) {
			id = have.ID
		}
	}
	return id
}

func (b *binding) indexID(l *layout, number int) (int, error) {
	if id := b.indexIDs[number]; id >= 0 {
		return id, nil
	}
	wanted, unique := l.indexes[number], ""
	if wanted.Unique && !b.mirror {
		unique = "unique "
	}
	return 0, staleError{fmt.Errorf("the space has no %sindex on %v; Model.Lua creates it", unique, wanted.Fields)}
}
