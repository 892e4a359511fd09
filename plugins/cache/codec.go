package cache

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
)

// Codec turns a piece's values into bytes for a Store, and back.
type Codec[V any] interface {
	Encode(V) ([]byte, error)
	Decode([]byte) (V, error)
}

// codecError gives only the type of its cause, whose text may quote the value.
type codecError struct {
	action string
	cause  error
}

func (e *codecError) Error() string {
	return fmt.Sprintf("cannot %s the value (%T)", e.action, e.cause)
}

type jsonCodec[V any] struct{}

func (jsonCodec[V]) Encode(value V) ([]byte, error) {
	data, err := json.Marshal(&value)
	if bytes.Contains(data, []byte(`\ufffd`)) {
		// This is what Marshal puts in place of a byte that is not UTF-8.
		return nil, errors.New("a string is not UTF-8")
	}
	return data, err
}

func (jsonCodec[V]) Decode(data []byte) (value V, err error) {
	err = json.Unmarshal(data, &value)
	return value, err
}

// shape describes a type's structure, and finds what JSON would lose of it.
type shape struct {
	text strings.Builder
	seen map[reflect.Type]bool
	// loss names the first part that would not come back as it was.
	loss string
}

func shapeOf(t reflect.Type) *shape {
	s := &shape{seen: map[reflect.Type]bool{}}
	s.walk(t)
	return s
}

func (s *shape) walk(t reflect.Type) {
	fmt.Fprintf(&s.text, "%s ", t.Kind())
	if pointer := reflect.PointerTo(t); s.seen[t] ||
		pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) {
		fmt.Fprintf(&s.text, "%s ", t)
		return
	}
	s.seen[t] = true
	switch t.Kind() {
	case reflect.Map:
		s.walk(t.Key())
		s.walk(t.Elem())
	case reflect.Pointer, reflect.Slice, reflect.Array:
		s.walk(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			tag := field.Tag.Get("json")
			promoted := field.Anonymous && field.Type.Kind() == reflect.Struct
			if tag == "-" || !field.IsExported() && !promoted {
				s.lose(fmt.Sprintf("the field %s of %s", field.Name, t))
			}
			fmt.Fprintf(&s.text, "%s %q ", field.Name, tag)
			s.walk(field.Type)
		}
	case reflect.Interface, reflect.Func, reflect.Chan, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		s.lose("a value of type " + t.String())
	default:
	}
	s.text.WriteString("; ")
}

func (s *shape) lose(part string) {
	if s.loss == "" {
		s.loss = part
	}
}
