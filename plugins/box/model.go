package box

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// Description says what the tags of T cannot. Fields go by their stored names.
//
// The tags are:
//
//	box:"name,field=3,type=unsigned,sequence"  every part is optional; "-" skips the field
//	default:"10"                               for a zero value in New, or a null in a tuple
//	size:"4..32"                               the bytes that a value takes, for Estimate
//
// A field's name is its Go name in snake case, unless the tag gives one. Its
// number, from 1, follows that of the field before. A pointer is nullable.
type Description[T any] struct {
	// Space is the space's name, and Number its id. Either is enough.
	Space  string
	Number uint32
	// Primary lists the fields of the primary key. The default is the tuple's first.
	Primary []string
	// PrimaryLimit is the default limit of a select by a part of the primary key.
	PrimaryLimit int
	Indexes      []Index
	// Codecs holds the custom encodings, by field.
	Codecs map[string]Codec
	// Mirror means that the sync plugin writes the space. Records are then
	// read-only, and fields are found by name.
	Mirror bool

	// ShardBy lists the fields that choose the shard. The default is the primary
	// key. A select goes to one shard if its key has all of them.
	ShardBy []string
	// Shard, if set, replaces the hash of those fields. They are the only ones
	// set in its argument. For a select it may return AllShards.
	Shard func(record T, shards int) int
	// ShardOfKey, if set, picks the shard, or AllShards, for a key that lacks
	// those fields. The key's values have the types of the struct's fields.
	ShardOfKey func(index string, key Key, shards int) int
}

// Index describes a secondary index.
type Index struct {
	Name   string
	Fields []string
	// Unique holds within each shard.
	Unique bool
	// Limit is the default limit of a select that can match several records.
	Limit int
}

// PrimaryIndex is the name of every model's primary index.
const PrimaryIndex = "primary"

// Model is a checked description. It is immutable, and tied to no cluster.
type Model[T any] struct{ *layout }

// layout is the part of a model that does not depend on its Go type.
type layout struct {
	name   string
	number uint32
	mirror bool
	goType reflect.Type

	fields  []*field // in order of position
	indexes []index  // the primary first

	sharding    sharding
	shardFields []*field
	shardOfKey  func(index string, key Key, shards int) int
}

type index struct {
	Index
	fields []*field
	// shardParts says where in a key each shard field is, or is nil if one is not there.
	shardParts []int
}

// Declare checks a description of T. An error names the field at fault.
func Declare[T any](description Description[T]) (*Model[T], error) {
	l := &layout{
		name: description.Space, number: description.Number, mirror: description.Mirror,
		goType: reflect.TypeFor[T](), shardOfKey: description.ShardOfKey,
	}
	err := l.checkSpace()
	if err == nil {
		err = l.addFields(description.Codecs)
	}
	if err == nil {
		primary := Index{Name: PrimaryIndex, Fields: description.Primary, Unique: true, Limit: description.PrimaryLimit}
		if len(primary.Fields) == 0 {
			primary.Fields = []string{l.fields[0].name}
		}
		err = l.addIndexes(append([]Index{primary}, description.Indexes...))
	}
	if err == nil {
		err = l.setShardFields(description.ShardBy)
	}
	if err != nil {
		return nil, fmt.Errorf("box: describing %s: %w", l.goType, err)
	}
	if pick := description.Shard; pick != nil {
		l.sharding.custom = func(values tuple, shards int) (int, error) {
			var partial T
			for i, f := range l.shardFields {
				if err := f.load(f.of(reflect.ValueOf(&partial).Elem()), values[i]); err != nil {
					return 0, f.wrap(err)
				}
			}
			return pick(partial, shards), nil
		}
	}
	return &Model[T]{l}, nil
}

// MustDeclare is Declare for a package's variable. It panics on an error.
func MustDeclare[T any](description Description[T]) *Model[T] {
	model, err := Declare(description)
	if err != nil {
		panic(err)
	}
	return model
}

func (m *Model[T]) mirrorLayout() *layout { return m.layout }

// String names the space.
func (l *layout) String() string {
	if l.name == "" {
		return fmt.Sprintf("space %d", l.number)
	}
	return "space " + l.name
}

func (l *layout) checkSpace() error {
	switch {
	case l.goType.Kind() != reflect.Struct:
		return errors.New("it is not a struct")
	case l.name == "" && l.number == 0:
		return errors.New("set Space or Number")
	case l.mirror && (l.name == "" || l.number != 0):
		return errors.New("a mirror goes by name: set Space and not Number")
	}
	return nil
}

func (l *layout) addFields(codecs map[string]Codec) error {
	if err := l.addStruct(l.goType, nil, codecs); err != nil {
		return err
	}
	if len(l.fields) == 0 {
		return errors.New("it has no exported fields")
	}
	slices.SortFunc(l.fields, func(a, b *field) int { return a.position - b.position })
	for name := range codecs {
		if _, err := l.field(name); err != nil {
			return fmt.Errorf("a codec: %w", err)
		}
	}
	return nil
}

// addStruct adds the fields of a struct, and those of the structs that it embeds.
func (l *layout) addStruct(t reflect.Type, path []int, codecs map[string]Codec) error {
	for source := range t.Fields() {
		source.Index = slices.Concat(path, source.Index)
		tag, tagged := source.Tag.Lookup("box")
		var err error
		switch {
		case tag == "-":
		case source.Anonymous && !tagged && source.Type.Kind() == reflect.Struct && source.Type != timeType:
			err = l.addStruct(source.Type, source.Index, codecs)
		case source.IsExported():
			err = l.addField(source, codecs)
		case tagged || source.Anonymous:
			err = errors.New("it is not exported")
		}
		if err != nil {
			return fmt.Errorf("field %s: %w", source.Name, err)
		}
	}
	return nil
}

func (l *layout) addField(source reflect.StructField, codecs map[string]Codec) error {
	position := 0
	if len(l.fields) > 0 {
		position = l.fields[len(l.fields)-1].position + 1
	}
	f, err := newField(source, position, codecs)
	if err != nil {
		return err
	}
	if f.sequence && l.mirror {
		return errors.New("a mirror has no sequences")
	}
	for _, other := range l.fields {
		if other.name == f.name {
			return fmt.Errorf("the name %s is taken by %s", f.name, other.goName)
		}
		if other.position == f.position {
			return fmt.Errorf("the number %d is taken by %s", f.position+1, other.goName)
		}
	}
	l.fields = append(l.fields, f)
	return nil
}

func (l *layout) addIndexes(given []Index) error {
	for i, description := range given {
		fields, err := l.keyFields(description.Fields)
		description.Fields = slices.Clone(description.Fields)
		switch nullable := slices.IndexFunc(fields, func(f *field) bool { return f.nullable }); {
		case err != nil:
		case description.Name == "" || slices.ContainsFunc(l.indexes, func(o index) bool { return o.Name == description.Name }):
			err = errors.New("its name is empty or taken")
		case description.Limit < 0:
			err = errors.New("its limit is negative")
		case i == 0 && nullable >= 0:
			err = fmt.Errorf("field %s is a pointer", fields[nullable].name)
		}
		if err != nil {
			return fmt.Errorf("index %q: %w", description.Name, err)
		}
		l.indexes = append(l.indexes, index{Index: description, fields: fields})
	}
	for _, f := range l.fields {
		if f.sequence && l.indexStartingWith(f) < 0 {
			return fmt.Errorf("field %s: a sequence needs an index that starts with its field", f.name)
		}
	}
	return nil
}

func (l *layout) indexStartingWith(f *field) int {
	return slices.IndexFunc(l.indexes, func(i index) bool { return i.fields[0] == f })
}

func (l *layout) setShardFields(names []string) (err error) {
	if len(names) == 0 {
		names = l.indexes[0].Fields
		if last := len(names) - 1; last > 0 && names[last] == TableField {
			names = names[:last]
		}
	}
	l.sharding.fields = slices.Clone(names)
	if l.shardFields, err = l.keyFields(names); err != nil {
		return fmt.Errorf("ShardBy: %w", err)
	}
	for i, index := range l.indexes {
		var parts []int
		for _, f := range l.shardFields {
			parts = append(parts, slices.Index(index.fields, f))
		}
		if !slices.Contains(parts, -1) {
			l.indexes[i].shardParts = parts
		}
	}
	return nil
}

func (l *layout) keyFields(names []string) (fields []*field, err error) {
	if len(names) == 0 {
		return nil, errors.New("it has no fields")
	}
	for _, name := range names {
		f, err := l.field(name)
		switch {
		case err != nil:
			return nil, err
		case f.boxType == typeArray || f.boxType == typeMap:
			return nil, fmt.Errorf("field %s is of type %s, which cannot be part of a key", name, f.boxType)
		case slices.Contains(fields, f):
			return nil, fmt.Errorf("field %s is listed twice", name)
		}
		fields = append(fields, f)
	}
	return fields, nil
}

func (l *layout) field(name string) (*field, error) {
	for _, f := range l.fields {
		if f.name == name {
			return f, nil
		}
	}
	var names []string
	for _, f := range l.fields {
		names = append(names, f.name)
	}
	return nil, fmt.Errorf("no field is named %q; the fields are %v", name, names)
}

// width is the length of the tuples that the model writes.
func (l *layout) width() int { return l.fields[len(l.fields)-1].position + 1 }

// storeFields returns the stored forms of some fields of a struct.
func storeFields(record reflect.Value, fields []*field) (values tuple, err error) {
	values = make(tuple, len(fields))
	for i, f := range fields {
		if values[i], err = f.store(f.of(record)); err != nil {
			return nil, f.wrap(err)
		}
	}
	return values, nil
}
