package basefile

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// Even in strict mode the server rounds numbers and times, drops trailing
// spaces, and reads a number as an ENUM's position. So each cell is checked here.

// appendLiteral appends a cell as a literal that the column stores without loss.
func (c *tableColumn) appendLiteral(sql, cell []byte, fromClient bool) ([]byte, error) {
	if cell != nil && c.kind == kindBit && fromClient {
		if value, ok := c.rawBits(cell); ok {
			return fmt.Append(sql, value), nil
		}
	}
	if cell != nil && !c.keepsSpaces() && !c.hasLabel(cell) {
		cell = bytes.TrimSpace(cell)
		if len(cell) == 0 && c.kind == kindSet {
			return append(sql, "''"...), nil
		}
		if len(cell) == 0 || string(cell) == nullText {
			cell = nil
		}
	}
	if cell == nil {
		if !c.nullable {
			return nil, errors.New("the value is missing, and the column cannot be NULL")
		}
		return append(sql, nullText...), nil
	}
	sql, err := c.appendValue(sql, cell, fromClient)
	if err != nil {
		return nil, fmt.Errorf("the value does not fit %.60s: it %w", c.sql, err)
	}
	return sql, nil
}

// appendValue's errors continue a sentence about the value.
func (c *tableColumn) appendValue(sql, cell []byte, fromClient bool) ([]byte, error) {
	switch c.kind {
	case kindInteger:
		return c.appendInteger(sql, cell)
	case kindDecimal:
		return c.appendDecimal(sql, cell)
	case kindFloat:
		return c.appendFloat(sql, cell)
	case kindBit:
		return c.appendBits(sql, cell, fromClient)
	case kindYear:
		return appendYear(sql, cell)
	case kindDate, kindDateTime:
		return c.appendDate(sql, cell)
	case kindTime:
		return c.appendTime(sql, cell)
	case kindBytes:
		if len(cell) > c.size {
			return nil, fmt.Errorf("has %d bytes", len(cell))
		}
		return append(hex.AppendEncode(append(sql, "X'"...), cell), '\''), nil
	default:
		return appendText(sql, cell), c.checkText(cell)
	}
}

func (c *tableColumn) checkText(cell []byte) error {
	if !utf8.Valid(cell) {
		return errNotUTF8
	}
	switch c.kind {
	case kindText:
		if len(cell) <= c.size {
			return nil
		}
		if c.large && strings.HasPrefix(c.charset, "utf8") {
			return fmt.Errorf("has %d bytes", len(cell))
		}
		if length := utf8.RuneCount(cell); length > c.size {
			return fmt.Errorf("has %d characters", length)
		}
	case kindJSON:
		if !json.Valid(cell) {
			return errors.New("is not valid JSON")
		}
	case kindEnum:
		return c.checkLabel(cell)
	case kindSet:
		for member := range bytes.FieldsFuncSeq(cell, func(r rune) bool { return r == ',' }) {
			if err := c.checkLabel(member); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *columnType) hasLabel(cell []byte) bool {
	return slices.ContainsFunc(t.labels, func(label string) bool { return strings.EqualFold(label, string(cell)) })
}

// checkLabel leaves text beyond ASCII to the server, which cannot take it for a
// position: information_schema shows some characters of a label as "?".
func (t *columnType) checkLabel(cell []byte) error {
	if !t.hasLabel(cell) && utf8.RuneCount(cell) == len(cell) {
		return errors.New("is not one of the labels")
	}
	return nil
}

// appendText relies on the session that useLoadMode sets up: utf8mb4, with backslash escapes.
func appendText(sql, text []byte) []byte {
	sql = append(sql, '\'')
	start := 0
	for i, b := range text {
		switch b {
		case '\'', '\\':
			sql = append(sql, text[start:i+1]...)
			start = i
		case 0:
			sql = append(append(sql, text[start:i]...), `\0`...)
			start = i + 1
		}
	}
	return append(append(sql, text[start:]...), '\'')
}

func quoteText(text string) string { return string(appendText(nil, []byte(text))) }
