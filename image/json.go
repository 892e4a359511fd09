package image

import (
	"encoding/base64"
	"encoding/json"
)

// AppendJSON appends the lossless JSON form of a value, which Column.ParseJSON
// reads back. Integers and floats are numbers, and bytes are Base64. Anything
// else is its Text as a string: decimals so that no reader rounds them, and
// JSON so that its null differs from SQL's.
func AppendJSON(dst []byte, value any) []byte {
	switch v := value.(type) {
	case nil:
		return append(dst, "null"...)
	case int64, uint64, float32, float64:
		return AppendText(dst, value)
	case []byte:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), v), '"')
	}
	text := Text(value)
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			quoted, _ := json.Marshal(text) // a string always marshals
			return append(dst, quoted...)
		}
	}
	return append(append(append(dst, '"'), text...), '"')
}

// ParseJSON reads back what AppendJSON wrote for a value of this column.
func (c Column) ParseJSON(raw []byte) (any, error) {
	if string(raw) == "null" {
		return nil, nil
	}
	switch c.Kind {
	case KindInt, KindYear, KindUint, KindBit, KindFloat, KindDouble:
		return c.Parse(string(raw))
	case KindBytes, KindGeometry:
		var b []byte
		if json.Unmarshal(raw, &b) != nil {
			return nil, c.malformed()
		}
		return b, nil
	default:
		var text string
		if json.Unmarshal(raw, &text) != nil {
			return nil, c.malformed()
		}
		return c.Parse(text)
	}
}
