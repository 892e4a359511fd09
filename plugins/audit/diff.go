package audit

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/lockstep-sql/lockstep/image"
)

// Field is one column's part in an Entry. Its values are in the form of
// image.AppendJSON. Old is nil for an insert and New for a delete, while SQL's
// NULL is the JSON null. Test for nil before printing: both print as null.
type Field struct {
	Column string          `json:"column"`
	Old    json.RawMessage `json:"old,omitempty"`
	New    json.RawMessage `json:"new,omitempty"`
}

// appendDiff writes {"COLUMN":{"old":…,"new":…},…}, which SQL can query by column.
func appendDiff(dst []byte, op image.Op, fields []image.FieldChange) []byte {
	separator := byte('{')
	for _, field := range fields {
		dst = append(image.AppendJSON(append(dst, separator), field.Column.Name), ":{"...)
		if op != image.Insert {
			dst = image.AppendJSON(append(dst, `"old":`...), field.Before)
		}
		if op == image.Update {
			dst = append(dst, ',')
		}
		if op != image.Delete {
			dst = image.AppendJSON(append(dst, `"new":`...), field.After)
		}
		dst, separator = append(dst, '}'), ','
	}
	return append(dst, '}')
}

// errMalformed stands in for the decoder's own errors, which quote the input.
var errMalformed = errors.New("its changes are not well-formed")

// parseDiff reads what appendDiff wrote, keeping the columns' order.
func parseDiff(diff []byte) ([]Field, error) {
	decoder := json.NewDecoder(bytes.NewReader(diff))
	if open, _ := decoder.Token(); open != json.Delim('{') || !json.Valid(diff) {
		return nil, errMalformed
	}
	var fields []Field
	for decoder.More() {
		name, _ := decoder.Token() // valid JSON has a string here
		var field Field
		if decoder.Decode(&field) != nil {
			return nil, errMalformed
		}
		field.Column, _ = name.(string)
		fields = append(fields, field)
	}
	return fields, nil
}
