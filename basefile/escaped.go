package basefile

import (
	"bytes"
	"errors"
	"strings"
)

const nullText = "NULL"

// splitEscaped splits a line in the mysql client's format, unescaping in place.
func (r *Reader) splitEscaped(line []byte) error {
	r.cells = r.cells[:0]
	hasEscapes := bytes.IndexByte(line, '\\') >= 0
	for more := true; more && len(r.cells) <= len(r.Columns)+r.padding; {
		var cell []byte
		if hasEscapes {
			var ok bool
			if cell, line, more, ok = r.cutEscaped(line); !ok {
				return r.errorAt(r.lines, len(r.cells), errors.New(`unknown escape; write a backslash as \\, or use CSV`))
			}
		} else {
			cell, line, more = bytes.Cut(line, r.separator)
		}
		if string(cell) == nullText {
			cell = nil
		}
		r.cells = append(r.cells, cell)
	}
	return nil
}

// cutEscaped is bytes.Cut at the first separator that is not escaped.
func (r *Reader) cutEscaped(line []byte) (cell, rest []byte, more, ok bool) {
	if after, found := bytes.CutPrefix(line, []byte(`\N`)); found {
		rest, more = bytes.CutPrefix(after, r.separator)
		return nil, rest, more, more || len(rest) == 0
	}
	cell = line[:0]
	for i := 0; i < len(line); i++ {
		b := line[i]
		if b == r.separator[0] && bytes.HasPrefix(line[i:], r.separator) {
			return cell, line[i+len(r.separator):], true, true
		}
		if b == '\\' {
			if i++; i == len(line) {
				return nil, nil, false, false
			}
			if known := strings.IndexByte(`tnr0\`, line[i]); known >= 0 {
				b = "\t\n\r\x00\\"[known]
			} else if b = line[i]; b == '\t' || !bytes.HasPrefix(line[i:], r.separator) {
				return nil, nil, false, false
			}
		}
		cell = append(cell, b)
	}
	return cell, nil, false, true
}
