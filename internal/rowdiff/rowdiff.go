// Package rowdiff compares a row with a mirror's copy of it, for verify and for
// the conformance suite.
package rowdiff

import (
	"encoding/json"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/sync"
)

// Fields names the fields in which a document differs from its row: the
// table's own in their order, then those that only the document has.
func Fields(table *image.Table, row image.Row, document sync.Document) []string {
	var fields []string
	for i, column := range table.Columns {
		if i >= len(document.Row) || !sameValue(row[i], document.Row[i]) {
			fields = append(fields, column.FieldName())
		}
	}
	return append(fields, document.Extra...)
}

func sameValue(want, got any) bool {
	if image.Equal(want, got) {
		return true
	}
	a, wantOK := decodeJSON(want)
	b, gotOK := decodeJSON(got)
	return wantOK && gotOK && sameJSON(a, b)
}

func decodeJSON(value any) (tree any, ok bool) {
	text, ok := value.(image.JSON)
	if !ok || !json.Valid([]byte(text)) {
		return nil, false
	}
	decoder := json.NewDecoder(strings.NewReader(string(text)))
	decoder.UseNumber()
	err := decoder.Decode(&tree)
	return tree, err == nil
}

// sameJSON ignores key order and how a number is spelled, but no digit of it.
func sameJSON(a, b any) bool {
	switch a := a.(type) {
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, b, sameJSON)
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, sameJSON)
	case json.Number:
		b, ok := b.(json.Number)
		return ok && (a == b || sameNumber(a, b))
	default:
		return a == b
	}
}

func sameNumber(a, b json.Number) bool {
	x, xOK := new(big.Rat).SetString(string(a))
	y, yOK := new(big.Rat).SetString(string(b))
	return xOK && yOK && x.Cmp(y) == 0
}
