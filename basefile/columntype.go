package basefile

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

type kind uint8

const (
	kindOther kind = iota // left to the server to judge
	kindInteger
	kindDecimal
	kindFloat
	kindBit
	kindYear
	kindDate
	kindDateTime
	kindTime
	kindText
	kindBytes
	kindJSON
	kindEnum
	kindSet
)

// columnType is a type from a header or from information_schema.
type columnType struct {
	name     string
	sql      string // rebuilt from the parsed parts, so it is safe in a statement
	kind     kind
	size     int // characters, bytes or bits; for DECIMAL and FLOAT(M,D), digits
	scale    int // digits after the point
	bits     int // of an integer or a floating-point number
	large    bool
	unsigned bool
	labels   []string
}

type typeRule struct {
	columnType
	maxSize, maxScale int // 0 if the type takes no such argument
}

var typeRules = func() map[string]typeRule {
	rules := map[string]typeRule{
		"DECIMAL":   {columnType{kind: kindDecimal, size: 10}, 65, 38},
		"FLOAT":     {columnType{kind: kindFloat, bits: 32}, 255, 30},
		"DOUBLE":    {columnType{kind: kindFloat, bits: 64}, 255, 30},
		"BIT":       {columnType{kind: kindBit, size: 1}, 64, 0},
		"YEAR":      {columnType{kind: kindYear}, 4, 0},
		"DATE":      {columnType{kind: kindDate}, 0, 0},
		"DATETIME":  {columnType{kind: kindDateTime}, 0, 6},
		"TIMESTAMP": {columnType{kind: kindDateTime}, 0, 6},
		"TIME":      {columnType{kind: kindTime}, 0, 6},
		"CHAR":      {columnType{kind: kindText, size: 1}, 255, 0},
		"VARCHAR":   {columnType{kind: kindText, size: -1}, 65535, 0},
		"BINARY":    {columnType{kind: kindBytes, size: 1}, 255, 0},
		"VARBINARY": {columnType{kind: kindBytes, size: -1}, 65535, 0},
		"JSON":      {columnType{kind: kindJSON, large: true}, 0, 0},
		"ENUM":      {columnType{kind: kindEnum}, 0, 0},
		"SET":       {columnType{kind: kindSet}, 0, 0},
	}
	for prefix, bits := range map[string]int{"TINY": 8, "SMALL": 16, "MEDIUM": 24, "": 32, "BIG": 64} {
		rules[prefix+"INT"] = typeRule{columnType{kind: kindInteger, bits: bits}, 255, 0}
	}
	for prefix, size := range map[string]int{"TINY": 1<<8 - 1, "": 1<<16 - 1, "MEDIUM": 1<<24 - 1, "LONG": 1<<31 - 1} {
		rules[prefix+"TEXT"] = typeRule{kind: kindText, size: size, large: true}
		rules[prefix+"BLOB"] = typeRule{kind: kindBytes, size: size, large: true}
	}
	for _, shape := range []string{"POINT", "LINESTRING", "POLYGON", "MULTIPOINT", "MULTILINESTRING", "MULTIPOLYGON",
		"GEOMETRY", "GEOMETRYCOLLECTION", "GEOMCOLLECTION", "VECTOR"} {
		rules[shape] = typeRule{kind: kindBytes, size: 1<<31 - 1, large: true}
	}
	rules["BOOLEAN"] = typeRule{kind: kindInteger, bits: 8, size: 1}
	for alias, name := range map[string]string{"BOOL": "BOOLEAN", "INTEGER": "INT", "NUMERIC": "DECIMAL", "DEC": "DECIMAL"} {
		rules[alias] = rules[name]
	}
	return rules
}()

const labelPattern = `'(?:[^'\\]|''|\\.)*'`

var (
	typeSyntax = regexp.MustCompile(`(?is)^([a-z]+)\s*(?:\(\s*(?:(\d{1,5})\s*(?:,\s*(\d{1,2}))?|(` +
		labelPattern + `(?:\s*,\s*` + labelPattern + `)*))\s*\))?(\s*\bunsigned)?(\s*\bzerofill)?$`)
	labelSyntax    = regexp.MustCompile(`(?s)` + labelPattern)
	labelUnescaper = strings.NewReplacer(`''`, `'`, `\'`, `'`, `\\`, `\`, `\n`, "\n", `\r`, "\r", `\0`, "\x00")
)

func parseType(text string) (columnType, error) {
	match := typeSyntax.FindStringSubmatch(text)
	if match == nil || !utf8.ValidString(text) {
		return columnType{}, errors.New("the type is not of the form INT, BIGINT UNSIGNED, DECIMAL(15,2) or ENUM('a','b')")
	}
	name := strings.ToUpper(match[1])
	rule, known := typeRules[name]
	if !known {
		return columnType{}, fmt.Errorf("%.30s is no MySQL type; try VARCHAR(n), TEXT, INT, BIGINT, DECIMAL(p,s), DOUBLE, DATE, DATETIME or JSON", name)
	}
	t := rule.columnType
	t.name, t.sql = name, name
	if err := t.setArguments(rule, match[2], match[3]); err != nil {
		return t, err
	}
	if err := t.setLabels(match[4]); err != nil {
		return t, err
	}
	if t.unsigned = match[5] != "" || match[6] != ""; t.unsigned {
		if !t.isNumber() || t.kind == kindBit {
			return t, fmt.Errorf("%s cannot be UNSIGNED", name)
		}
		t.sql += " UNSIGNED"
	}
	if match[6] != "" {
		t.sql += " ZEROFILL"
	}
	return t, nil
}

func (t *columnType) setArguments(rule typeRule, first, second string) error {
	if first == "" {
		if t.size < 0 {
			return fmt.Errorf("%s needs a length, as in %[1]s(128)", t.name)
		}
		return nil
	}
	a, _ := strconv.Atoi(first)
	b, _ := strconv.Atoi(second)
	var valid bool
	switch {
	case second != "":
		t.size, t.scale, t.sql = a, b, fmt.Sprintf("%s(%d,%d)", t.name, a, b)
		valid = rule.maxScale > 0 && 0 < a && a <= rule.maxSize && b <= min(a, rule.maxScale)
	case rule.maxSize == 0:
		t.scale, t.sql = a, fmt.Sprintf("%s(%d)", t.name, a)
		valid = rule.maxScale > 0 && a <= rule.maxScale || t.name == "VECTOR"
	default:
		t.size, t.sql = a, fmt.Sprintf("%s(%d)", t.name, a)
		valid = a <= rule.maxSize && t.kind != kindFloat
	}
	if !valid {
		return fmt.Errorf("%s is not a valid size", t.sql)
	}
	return nil
}

func (t *columnType) setLabels(list string) error {
	if (list != "") != (t.kind == kindEnum || t.kind == kindSet) {
		return errors.New("ENUM and SET, and no other type, take labels such as ('a','b')")
	}
	var literals []string
	for _, quoted := range labelSyntax.FindAllString(list, -1) {
		label := labelUnescaper.Replace(quoted[1 : len(quoted)-1])
		t.labels = append(t.labels, label)
		literals = append(literals, quoteText(label))
	}
	if list != "" {
		t.sql += "(" + strings.Join(literals, ",") + ")"
	}
	return nil
}

func (t *columnType) isNumber() bool { return t.kind >= kindInteger && t.kind <= kindBit }

// keepsSpaces reports whether a blank cell, and space around a value, are data.
func (t *columnType) keepsSpaces() bool { return t.kind == kindText || t.kind == kindBytes }
