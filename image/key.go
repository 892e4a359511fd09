package image

import (
	"crypto/sha256"
	"encoding/hex"
	"unicode/utf8"
)

// MaxIDLength is the most bytes that Table.ID returns. It is Elasticsearch's limit.
const MaxIDLength = 512

// readableIDLength is how much of an over-long id stays in front of its hash.
const readableIDLength = 128

// Key holds the values of a row's key columns, in the order of Table.Key.
type Key []any

// KeyOf returns the key of row.
func (t *Table) KeyOf(row Row) Key {
	key := make(Key, len(t.Key))
	for i, column := range t.Key {
		key[i] = row[column]
	}
	return key
}

// KeyRow returns a row in which only the key is set.
func (t *Table) KeyRow(key Key) Row {
	row := make(Row, len(t.Columns))
	for i, column := range t.Key {
		row[column] = key[i]
	}
	return row
}

// SameKey reports whether two rows have the same key, byte for byte.
func (t *Table) SameKey(a, b Row) bool {
	for _, column := range t.Key {
		if !Equal(a[column], b[column]) {
			return false
		}
	}
	return true
}

// ID returns the document id of row: IDPrefix, if any, and the Text of each key
// column, joined by colons. Different keys never share an id:
//
//   - a percent sign, a control character, a byte that is not UTF-8 and, in an
//     id of several parts, a colon are written as %XX;
//   - an id that would be empty is "%";
//   - an id over MaxIDLength is its first bytes, "%%" and its SHA-256.
func (t *Table) ID(row Row) string {
	var idBuf, textBuf [64]byte
	id := idBuf[:0]
	several := len(t.Key) > 1 || t.IDPrefix != ""
	if t.IDPrefix != "" {
		id = append(appendEscaped(id, append(textBuf[:0], t.IDPrefix...), true), ':')
	}
	for i, column := range t.Key {
		if i > 0 {
			id = append(id, ':')
		}
		id = appendEscaped(id, AppendText(textBuf[:0], row[column]), several)
	}
	switch {
	case len(id) == 0:
		return "%"
	case len(id) > MaxIDLength:
		sum := sha256.Sum256(id)
		cut := readableIDLength
		for !utf8.RuneStart(id[cut]) {
			cut--
		}
		return string(id[:cut]) + "%%" + hex.EncodeToString(sum[:])
	}
	return string(id)
}

func appendEscaped(dst, text []byte, colons bool) []byte {
	const digits = "0123456789ABCDEF"
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if r == '%' || r < ' ' || r == ':' && colons || r == utf8.RuneError && size == 1 {
			dst = append(dst, '%', digits[text[0]>>4], digits[text[0]&15])
		} else {
			dst = append(dst, text[:size]...)
		}
		text = text[size:]
	}
	return dst
}
