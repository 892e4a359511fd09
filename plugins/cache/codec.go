package cache

import (
	"encoding"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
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

// exactJSON keeps a nil slice or map nil, and refuses to mend a string that is not UTF-8.
var exactJSON = jsonv2.JoinOptions(json.DefaultOptionsV1(), jsontext.AllowInvalidUTF8(false))

func (jsonCodec[V]) Encode(value V) ([]byte, error) { return jsonv2.Marshal(&value, exactJSON) }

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
	if s.seen[t] || encodesItself(t) {
		fmt.Fprintf(&s.text, "%s ", t)
		s.checkMethods(t)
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

func has[Interface any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[Interface]())
}

func encodesItself(t reflect.Type) bool {
	return has[json.Marshaler](t) || has[jsonv2.MarshalerTo](t) || has[encoding.TextMarshaler](t) || has[encoding.TextAppender](t)
}

// checkMethods finds an encoding that is not meant to be read back, or that
// speaks for only one of a struct's fields.
func (s *shape) checkMethods(t reflect.Type) {
	if !encodesItself(t) {
		return
	}
	if !has[json.Unmarshaler](t) && !has[jsonv2.UnmarshalerFrom](t) && !has[encoding.TextUnmarshaler](t) {
		s.lose(fmt.Sprintf("a %s, which can marshal itself and not unmarshal", t))
	}
	if t.Kind() != reflect.Struct || t.NumField() == 1 {
		return
	}
	for field := range t.Fields() {
		if field.Anonymous && (encodesItself(field.Type) || field.Type.Kind() == reflect.Pointer && encodesItself(field.Type.Elem())) {
			s.lose(fmt.Sprintf("the fields of %s beside the embedded %s", t, field.Name))
		}
	}
}

func (s *shape) lose(part string) {
	if s.loss == "" {
		s.loss = part
	}
}
