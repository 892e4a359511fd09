package cache

import (
	"cmp"
	"fmt"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// None is the arguments of a piece that has none.
type None = struct{}

// argument is a field of a piece's arguments.
type argument struct {
	name  string
	index int
	kind  argumentKind
}

type argumentKind uint8

const (
	integerArgument argumentKind = iota + 1
	stringArgument
	bytesArgument
)

// validName is for prefixes and arguments, which stand in keys unescaped.
var validName = regexp.MustCompile(`^[\pL\pN_.-]+$`)

func argumentsOf(t reflect.Type) ([]argument, error) {
	if t.Kind() != reflect.Struct {
		return nil, fmt.Errorf("the arguments must be a struct, whose fields name them, or cache.None; not %s", t)
	}
	var arguments []argument
	for i := range t.NumField() {
		field := t.Field(i)
		a := argument{name: strings.ToUpper(cmp.Or(field.Tag.Get("cache"), field.Name)), index: i, kind: kindOf(field.Type)}
		switch {
		case a.kind == 0:
			return nil, fmt.Errorf("argument %s is a %s; use an integer, a bool, a string or an array of bytes", field.Name, field.Type)
		case !validName.MatchString(a.name):
			return nil, fmt.Errorf("the name of argument %s must be letters, digits, _, . and -", field.Name)
		case slices.ContainsFunc(arguments, func(b argument) bool { return b.name == a.name }):
			return nil, fmt.Errorf("two arguments are named %s", a.name)
		}
		arguments = append(arguments, a)
	}
	return arguments, nil
}

func kindOf(t reflect.Type) argumentKind {
	switch zero := reflect.Zero(t); {
	case zero.CanInt() || zero.CanUint() || t.Kind() == reflect.Bool:
		return integerArgument
	case t.Kind() == reflect.String:
		return stringArgument
	case t.Kind() == reflect.Array && t.Elem().Kind() == reflect.Uint8:
		return bytesArgument
	}
	return 0
}

// text returns the argument as MySQL receives it.
func (a argument) text(args reflect.Value) string {
	switch field := args.Field(a.index); {
	case field.CanInt():
		return strconv.FormatInt(field.Int(), 10)
	case field.CanUint():
		return strconv.FormatUint(field.Uint(), 10)
	case field.Kind() == reflect.String:
		return field.String()
	case field.Kind() == reflect.Array:
		raw := make([]byte, field.Len())
		for i := range raw {
			raw[i] = byte(field.Index(i).Uint())
		}
		return string(raw)
	case field.Bool():
		return "1"
	}
	return "0"
}

// suits reports whether MySQL compares the argument with such a column without
// converting it. After a conversion, '7' and '07' would select one row.
func (a argument) suits(c class) bool {
	switch a.kind {
	case integerArgument:
		return c == integerClass
	case stringArgument:
		return c != integerClass
	}
	return c == bytesClass
}

// operand is text, checked against the column that it selects by.
func (a argument) operand(args reflect.Value, c class) (string, error) {
	text := a.text(args)
	if c == dateClass {
		// MySQL also takes 2024-1-5 and 20240105 for that day.
		if day, err := time.Parse(time.DateOnly, text); err != nil || day.Format(time.DateOnly) != text {
			return "", errUnmatchable
		}
	}
	return text, nil
}

func keyOf(prefix string, arguments []argument, args reflect.Value) string {
	key := append(append(make([]byte, 0, 64), prefix...), "://"...)
	for _, a := range arguments {
		key = append(append(append(append(key, a.name...), '='), url.QueryEscape(a.text(args))...), ';')
	}
	return string(key)
}
