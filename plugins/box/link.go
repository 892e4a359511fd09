package box

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	stdsync "sync"
)

// Link resolves a field of T that holds a key of type K to an object of type O,
// which may live anywhere. It is immutable.
type Link[T any, K comparable, O any] struct {
	model *layout
	field *field
	load  func(context.Context, []K) ([]O, error)
	keyOf func(O) K
}

// linkCache holds the objects that the records of one result link to.
type linkCache struct {
	stdsync.Mutex
	byLink map[any]any // a *Link to its map[K]linked[O]
}

type linked[O any] struct {
	object O
	found  bool
}

// NewLink links a field of type K or *K to objects. Load returns the objects
// that exist for some distinct keys, in any order, and keyOf gives an object's key.
func NewLink[T any, K comparable, O any](
	model *Model[T], name string, load func(context.Context, []K) ([]O, error), keyOf func(O) K,
) (*Link[T, K, O], error) {
	f, err := model.field(name)
	switch {
	case err != nil:
	case f.baseType != reflect.TypeFor[K]():
		err = f.wrap(fmt.Errorf("it is a %s, and the link's key is a %s", f.baseType, reflect.TypeFor[K]()))
	case load == nil || keyOf == nil:
		err = f.wrap(errors.New("a link needs both of its functions"))
	}
	if err != nil {
		return nil, fmt.Errorf("box: linking %s: %w", model.goType, err)
	}
	return &Link[T, K, O]{model: model.layout, field: f, load: load, keyOf: keyOf}, nil
}

// Get returns a record's object, or false if the field is nil or the loader has
// no such object. The first call loads the objects of the record's whole result,
// and so reads those records: do not update them at the same time.
func (l *Link[T, K, O]) Get(ctx context.Context, record *Record[T]) (object O, found bool, err error) {
	key, isSet := l.key(record)
	if !isSet {
		return object, false, nil
	}
	family := record.family
	family.links.Lock()
	defer family.links.Unlock()
	objects := l.objects(family)
	if _, known := objects[key]; !known {
		keys, wanted := []K{key}, map[K]bool{key: true}
		for _, member := range family.members {
			other, isSet := l.key(member)
			if _, known := objects[other]; isSet && !known && !wanted[other] {
				keys, wanted[other] = append(keys, other), true
			}
		}
		loaded, err := l.load(ctx, keys)
		if err != nil {
			return object, false, family.space.wrap(l.field.wrap(fmt.Errorf("loading its objects: %w", err)))
		}
		for key := range wanted {
			objects[key] = linked[O]{}
		}
		l.remember(objects, loaded)
	}
	return objects[key].object, objects[key].found, nil
}

// Attach gives records objects that the caller already has, which are then not loaded.
func (l *Link[T, K, O]) Attach(records []*Record[T], objects ...O) {
	byKey := map[K]linked[O]{}
	l.remember(byKey, objects)
	for _, record := range records {
		if key, isSet := l.key(record); isSet && byKey[key].found {
			record.family.links.Lock()
			l.objects(record.family)[key] = byKey[key]
			record.family.links.Unlock()
		}
	}
}

// Select returns the records that link to the objects, with those attached. It
// uses the space's index if that starts with the link's field, or else the first
// index that does.
func (l *Link[T, K, O]) Select(ctx context.Context, space Space[T], objects ...O) (Result[T], error) {
	if space.model != l.model {
		return Result[T]{}, space.wrap(errors.New("the link belongs to another model"))
	}
	if l.model.indexes[space.index].fields[0] != l.field {
		if space.index = l.model.indexStartingWith(l.field); space.index < 0 {
			return Result[T]{}, space.wrap(l.field.wrap(errors.New("no index starts with it")))
		}
	}
	keys := make([]any, len(objects))
	for i, object := range objects {
		keys[i] = l.keyOf(object)
	}
	result, err := space.Select(ctx, keys...)
	l.Attach(result.Records, objects...)
	return result, err
}

func (l *Link[T, K, O]) key(record *Record[T]) (key K, isSet bool) {
	v := reflect.Indirect(l.field.of(record.fields()))
	if !v.IsValid() {
		return key, false
	}
	return reflect.TypeAssert[K](v)
}

func (l *Link[T, K, O]) remember(byKey map[K]linked[O], objects []O) {
	for _, object := range objects {
		byKey[l.keyOf(object)] = linked[O]{object, true}
	}
}

// objects needs the family's lock.
func (l *Link[T, K, O]) objects(f *family[T]) map[K]linked[O] {
	if f.links.byLink == nil {
		f.links.byLink = map[any]any{}
	}
	objects, ok := f.links.byLink[l].(map[K]linked[O])
	if !ok {
		objects = map[K]linked[O]{}
		f.links.byLink[l] = objects
	}
	return objects
}
