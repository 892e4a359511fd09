package catalog

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/parser"
)

// Field is one value of a Record: a column, a computed field or the filter.
type Field struct {
	*Column
	formula *parser.Formula
	filter  bool
	packing packing
}

// alias spares the server and the driver a long name for each column of a result.
const alias = " `$`"

// FieldSQL returns the SQL that reads a field. The qualifier is empty or ends in a dot.
func (t *Table) FieldSQL(f Field, qualifier string) string {
	switch {
	case f.filter:
		return "(" + t.formulaSQL(f.formula, qualifier) + " IS TRUE)+0"
	case f.formula != nil:
		return f.Exact(t.formulaSQL(f.formula, qualifier))
	}
	return f.Exact(qualifier + f.SQL)
}

// QualifiedList reads the fields of a table among others, one to a column.
func (t *Table) QualifiedList(qualifier string) string {
	var list []string
	for _, f := range t.Fields {
		list = append(list, t.FieldSQL(f, qualifier)+alias)
	}
	return strings.Join(list, ",")
}

// packing is how a field stands in the first column of the SelectList, which
// holds all the short ones, divided by commas. Each further column of a result
// would cost the server a header, and the driver an allocation for every row.
type packing uint8

const (
	apart packing = iota
	// bare is a number or a time, which has no comma, and is empty only if NULL.
	bare
	// counted is its length, which is empty if NULL, and then any bytes.
	counted
)

func (f Field) choosePacking() packing {
	switch f.Kind {
	case image.KindDouble, image.KindFloat: // MySQL drops digits when it makes a string of one
		return apart
	case image.KindString, image.KindEnum, image.KindSet, image.KindBytes, image.KindJSON, image.KindGeometry:
		if f.large() || f.formula != nil || f.Kind == image.KindGeometry || f.Type == "vector" {
			return apart
		}
		return counted
	}
	if f.formula != nil {
		return apart
	}
	return bare
}

func (t *Table) buildSelectList() {
	var packed, others []string
	for i := range t.Fields {
		f := &t.Fields[i]
		value := t.FieldSQL(*f, "")
		first := value
		if f.packing = f.choosePacking(); f.packing == apart {
			others = append(others, value+alias)
			continue
		} else if f.packing == counted {
			first, value = "LENGTH("+value+")", ","+value // CONCAT_WS skips a NULL
		} else {
			value = ""
		}
		if f.Nullable {
			first = "IFNULL(" + first + ",x'')"
		}
		packed = append(packed, first+value)
	}
	if t.SelectList, t.width = t.QualifiedList(""), len(t.Fields); len(packed) > 1 {
		t.SelectList = strings.Join(append([]string{"CONCAT_WS(CAST(',' AS BINARY)," + strings.Join(packed, ",") + ")" + alias}, others...), ",")
		t.width = 1 + len(others)
	}
}

// unpack takes one field off the packed column. The text is nil for NULL.
func (p packing) unpack(pack []byte) (text, rest []byte, ok bool) {
	text, rest, _ = bytes.Cut(pack, []byte(","))
	if len(text) == 0 {
		return nil, rest, true
	} else if p == bare {
		return text, rest, true
	}
	size, err := strconv.Atoi(string(text))
	if err != nil || size < 0 || size > len(rest) || rest == nil {
		return nil, nil, false
	}
	return rest[:size], bytes.TrimPrefix(rest[size:], []byte(",")), true
}
