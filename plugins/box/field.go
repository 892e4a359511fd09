package box

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// maxFields is the highest field number that a description may use.
const maxFields = 4096

// field is one field of a struct, and its place in a tuple.
type field struct {
	name     string
	goName   string
	path     []int
	goType   reflect.Type
	baseType reflect.Type // goType without its pointer
	// storedType is baseType, or what the codec turns that into.
	storedType reflect.Type
	codec      *Codec
	boxType    string
	position   int // from zero
	nullable   bool
	sequence   bool
	fallback   value // the default; null if there is none
	size       *sizeRange
}

type sizeRange struct{ min, max int }

var wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])|([A-Z])([A-Z][a-z]{2})`)

// newField reads a field's tags. Position is where it goes unless they say otherwise.
func newField(source reflect.StructField, position int, codecs map[string]Codec) (*field, error) {
	options := strings.Split(source.Tag.Get("box"), ",")
	f := &field{
		name: options[0], goName: source.Name, path: source.Index, position: position,
		goType: source.Type, baseType: source.Type, nullable: source.Type.Kind() == reflect.Pointer,
	}
	if strings.Contains(f.name, "=") {
		return nil, fmt.Errorf(`the tag starts with a name; write box:",%s"`, source.Tag.Get("box"))
	}
	if f.name == "" {
		f.name = strings.ToLower(wordStart.ReplaceAllString(source.Name, "${1}${3}_${2}${4}"))
	}
	if f.nullable {
		f.baseType = f.goType.Elem()
	}
	f.storedType = f.baseType
	if codec, ok := codecs[f.name]; ok {
		if codec.field != f.baseType || codec.encode == nil || codec.decode == nil {
			return nil, fmt.Errorf("its codec must encode and decode a %s", f.baseType)
		}
		f.codec, f.storedType = &codec, codec.stored
	}
	types := fieldTypes(f.storedType)
	if types == nil {
		return nil, fmt.Errorf(`a %s cannot be stored; give it a codec, or the tag box:"-"`, f.storedType)
	}
	f.boxType = types[0]
	for _, option := range options[1:] {
		if err := f.setOption(strings.TrimSpace(option), types); err != nil {
			return nil, err
		}
	}
	if text, ok := source.Tag.Lookup("size"); ok {
		if err := f.setSize(text); err != nil {
			return nil, err
		}
	}
	if text, ok := source.Tag.Lookup("default"); ok {
		if err := f.setDefault(text); err != nil {
			return nil, fmt.Errorf("the default %q: %w", text, err)
		}
	}
	return f, nil
}

func (f *field) setOption(option string, types []string) error {
	switch key, text, _ := strings.Cut(option, "="); {
	case key == "field":
		number, err := strconv.Atoi(text)
		if err != nil || number < 1 || number > maxFields {
			return fmt.Errorf("field=%s is not a number from 1 to %d", text, maxFields)
		}
		f.position = number - 1
	case key == "type":
		if !slices.Contains(types, text) {
			return fmt.Errorf("type=%s cannot hold a %s; use one of %v", text, f.storedType, types)
		}
		f.boxType = text
	case option == "sequence":
		if f.nullable || !f.isInteger() {
			return errors.New("a sequence needs an integer with no pointer or codec")
		}
		f.sequence = true
	default:
		return fmt.Errorf("unknown option %q; the options are field=N, type=T and sequence", option)
	}
	return nil
}

func (f *field) setSize(text string) error {
	low, high, isRange := strings.Cut(text, "..")
	if !isRange {
		high = low
	}
	least, lowErr := strconv.ParseUint(low, 10, 30)
	most, highErr := strconv.ParseUint(high, 10, 30)
	if lowErr != nil || highErr != nil || least > most {
		return fmt.Errorf("the size %q is not a number of bytes or a range such as 4..32", text)
	}
	f.size = &sizeRange{int(least), int(most)}
	return nil
}

// setDefault reads a default, which is written as the field is stored.
func (f *field) setDefault(text string) error {
	var parsed any
	var err error
	switch zero := reflect.Zero(f.storedType); {
	case f.nullable || f.sequence:
		return errors.New("a pointer or a sequence has no default")
	case zero.CanInt():
		parsed, err = strconv.ParseInt(text, 10, 64)
	case zero.CanUint():
		parsed, err = strconv.ParseUint(text, 10, 64)
	case zero.CanFloat():
		parsed, err = strconv.ParseFloat(text, 64)
	case zero.Kind() == reflect.Bool:
		parsed, err = strconv.ParseBool(text)
	case f.storedType == timeType:
		parsed, err = time.Parse(time.RFC3339Nano, text)
	default:
		parsed = text
	}
	if err != nil {
		return fmt.Errorf("it is not a %s", f.storedType)
	}
	stored, err := toValue(reflect.ValueOf(parsed))
	if err == nil {
		f.fallback, err = f.normalize(stored)
	}
	return err
}

func (f *field) isInteger() bool {
	zero := reflect.Zero(f.baseType)
	return f.codec == nil && (zero.CanInt() || zero.CanUint())
}

func (f *field) isSigned() bool { return reflect.Zero(f.baseType).CanInt() }

func (f *field) isFloat() bool { return f.codec == nil && reflect.Zero(f.baseType).CanFloat() }

func (f *field) of(record reflect.Value) reflect.Value { return record.FieldByIndex(f.path) }

// store returns the stored form of v, which is of the field's type or base type.
func (f *field) store(v reflect.Value) (stored value, err error) {
	if f.nullable && v.Type() == f.goType {
		if v.IsNil() {
			return value{}, nil
		}
		v = v.Elem()
	}
	if f.codec != nil {
		if v, err = f.codec.encode(v); err != nil {
			return value{}, codecError{err}
		}
	}
	stored, err = toValue(v)
	switch {
	case stored.kind == kindNegative && f.boxType == typeUnsigned:
		return value{}, errors.New("the value is negative, and the field is unsigned")
	case stored.kind == kindBool && f.boxType != typeBoolean:
		stored.kind = kindUnsigned
	case stored.isText() && f.boxType == typeString:
		stored.kind = kindString
	case stored.isText():
		stored.kind = kindBytes
	}
	return stored, err
}

// load sets v, which is of the field's type, from its stored form.
func (f *field) load(v reflect.Value, stored value) error {
	if stored.kind == kindNull {
		if f.nullable {
			v.SetZero()
			return nil
		}
		if stored = f.fallback; stored.kind == kindNull {
			return errors.New("it is null or absent, and is neither a pointer nor has a default")
		}
	}
	if f.nullable {
		v.Set(reflect.New(f.baseType))
		v = v.Elem()
	}
	plain := v
	if f.codec != nil {
		plain = reflect.New(f.storedType).Elem()
	}
	if !fromValue(plain, stored) {
		return fmt.Errorf("the value is %s that does not fit %s", stored.kind, f.storedType)
	}
	if f.codec != nil {
		decoded, err := f.codec.decode(plain)
		if err != nil {
			return codecError{err}
		}
		v.Set(decoded)
	}
	return nil
}

// normalize returns a value as the field would store it, or says why it cannot.
func (f *field) normalize(stored value) (value, error) {
	scratch := reflect.New(f.goType).Elem()
	if err := f.load(scratch, stored); err != nil {
		return value{}, err
	}
	return f.store(scratch)
}

// convert returns the stored form of a caller's key or operand. Like a constant,
// it may be of any type whose value the field can hold.
func (f *field) convert(given any) (value, error) {
	v := reflect.ValueOf(given)
	switch {
	case given == nil && f.nullable:
		return value{}, nil
	case given == nil:
		return value{}, errors.New("the value is nil, and the field is not a pointer")
	case v.Type() == f.goType || v.Type() == f.baseType:
		return f.store(v)
	case f.codec != nil:
		return value{}, fmt.Errorf("the value is a %T, and the field is a %s", given, f.baseType)
	}
	stored, err := toValue(v)
	if err != nil {
		return value{}, err
	}
	return f.normalize(stored)
}

func (f *field) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("field %s: %w", f.name, err)
}
