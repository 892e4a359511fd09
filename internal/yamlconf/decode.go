package yamlconf

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"
)

// Decode fills the struct that into points to, by its `yaml` tags.
func (s Section) Decode(into any) error { return DecodeExcept(s, into, nil) }

// DecodeExcept is Decode for a section in which others read the listed keys.
func DecodeExcept(s Section, into any, others []string) error {
	if s.node == nil {
		return nil
	}
	if err := s.check(s.node, reflect.TypeOf(into), others); err != nil {
		return err
	}
	if s.node.Decode(into) != nil {
		return s.errorAt(s.node, "the section is not of the expected form")
	}
	return nil
}

// Strings is a list that may also be written as one bare value.
type Strings []string

// UnmarshalYAML accepts a scalar or a sequence.
func (l *Strings) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*l = Strings{node.Value}
		return nil
	}
	return node.Decode((*[]string)(l))
}

// check walks node beside the type it will fill. The library's own strict mode
// neither lists the valid keys nor keeps values out of its errors.
func (s Section) check(node *yaml.Node, t reflect.Type, others []string) error {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	custom := reflect.PointerTo(t).Implements(reflect.TypeFor[yaml.Unmarshaler]())
	switch {
	case isNull(node):
		return nil
	case !custom && node.Kind == yaml.MappingNode && (t.Kind() == reflect.Struct || t.Kind() == reflect.Map):
		return s.checkMapping(node, t, others)
	case !custom && node.Kind == yaml.SequenceNode && t.Kind() == reflect.Slice:
		for _, item := range node.Content {
			if err := s.check(item, t.Elem(), nil); err != nil {
				return err
			}
		}
	case node.Decode(reflect.New(t).Interface()) != nil:
		return s.errorAt(node, "expected %s", describe(t))
	}
	return nil
}

func (s Section) checkMapping(node *yaml.Node, t reflect.Type, others []string) error {
	fields := fieldsOf(t)
	seen := map[string]bool{}
	for i := 0; i < len(node.Content); i += 2 {
		key, value := node.Content[i], node.Content[i+1]
		if seen[key.Value] {
			return s.errorAt(key, "the key %q is given twice", key.Value)
		}
		seen[key.Value] = true
		field, known := fields[key.Value]
		child := Section{origin: s.origin, path: join(s.path, key.Value)}
		switch {
		case key.ShortTag() == "!!merge":
			child, field = s, t
			if value.Kind == yaml.SequenceNode {
				field = reflect.SliceOf(t)
			}
		case t.Kind() == reflect.Map:
			field = t.Elem()
		case !known && slices.Contains(others, key.Value):
			continue
		case !known:
			valid := append(slices.Sorted(maps.Keys(fields)), others...)
			return s.errorAt(key, "unknown key %q; the valid keys are [%s]", key.Value, strings.Join(valid, ", "))
		}
		if err := child.check(value, field, nil); err != nil {
			return err
		}
	}
	return nil
}

func fieldsOf(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	if t.Kind() != reflect.Struct {
		return fields
	}
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		switch {
		case strings.Contains(options, "inline"):
			maps.Copy(fields, fieldsOf(field.Type))
		case name == "-" || !field.IsExported():
		case name == "":
			fields[strings.ToLower(field.Name)] = field.Type
		default:
			fields[name] = field.Type
		}
	}
	return fields
}

func describe(t reflect.Type) string {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Duration]():
		return "a duration with a unit, such as 5s"
	case kind == reflect.Struct || kind == reflect.Map:
		return "a mapping of keys to values"
	case kind == reflect.Slice:
		return "a list, such as [a, b]"
	case kind == reflect.Bool:
		return "true or false"
	case kind == reflect.String:
		return "a single value"
	}
	return "a number that fits " + t.Kind().String()
}
