package basefile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
)

// DefaultType is the type of a new column whose header names none.
const DefaultType = "VARCHAR(128)"

// Header is everything a file says before its first row.
type Header struct {
	Name
	Columns []Column
	// Before and After are the statements of before_command and after_command, in order.
	Before, After []Command
	// Settings are the other "key = value" lines, by lower-case key. They have no effect on a load.
	Settings map[string]string

	file string
	line int
	// fromClient is set if the file could be the mysql client's output: tabs,
	// LF, and nothing but names before the first row. It settles what else is ambiguous.
	fromClient bool
}

// Column is one cell of the header line: [!]name[:TYPE].
type Column struct {
	Name string
	// Type is in MySQL's spelling, or empty if the header gives none.
	Type  string
	Index bool
}

func (r *Reader) readHeader() error {
	for size := 0; ; {
		line, err := r.readLine()
		if errors.Is(err, io.EOF) {
			return r.errorAt(0, wholeLine, errors.New("the file has no header line"))
		} else if err != nil {
			return err
		}
		text := bytes.TrimSpace(line)
		size += len(text)
		switch {
		case bytes.IndexByte(text, 0) >= 0:
			err = errors.New("the file is not UTF-8 text; unpack it, or save it as UTF-8")
		case bytes.IndexByte(text, '\r') >= 0:
			err = errors.New("lines end in CR alone; save the file with LF or CRLF")
		case size > maxHeaderBytes:
			err = fmt.Errorf("the settings and header are longer than %d MiB", maxHeaderBytes>>20)
		case r.isBlank(text):
		case text[0] == '#' || bytes.HasPrefix(text, []byte("//")):
			err = r.addSetting(strings.TrimLeft(string(text), "#/"), r.lines)
		default:
			return r.parseHeaderLine(line)
		}
		if err != nil {
			return r.errorAt(r.lines, wholeLine, err)
		}
	}
}

func (r *Reader) parseHeaderLine(line []byte) error {
	r.line = r.lines
	line, r.crlf = bytes.CutSuffix(line, []byte("\r"))
	r.headerText = bytes.Clone(line)
	r.fromClient = r.line == 1 && !r.crlf && r.separator[0] == '\t' && !bytes.ContainsAny(line, "!:")
	cells, err := r.splitHeader(string(line))
	if err != nil {
		return r.errorAt(r.line, wholeLine, err)
	}
	for len(cells) > 1 && strings.TrimSpace(cells[len(cells)-1]) == "" {
		cells, r.padding = cells[:len(cells)-1], r.padding+1
	}
	if len(cells) > maxColumns {
		return r.errorAt(r.line, maxColumns, fmt.Errorf("a table has at most %d columns", maxColumns))
	}
	for i, cell := range cells {
		column, err := parseColumn(cell)
		if first := r.indexOf(column.Name); err == nil && first >= 0 {
			err = fmt.Errorf("%s repeats the name of column %d", column.Name, first+1)
		}
		if err != nil {
			if other := strings.IndexAny(cell, "\t,;|"); len(cells) == 1 && other >= 0 {
				err = fmt.Errorf("the header has no %q; if cells are separated by %q, choose that separator", r.separator, cell[other])
			} else if r.csv == nil && strings.HasPrefix(cell, `"`) {
				err = errors.New("the header is quoted, and only comma and semicolon files have quoting; save the file as CSV")
			}
			return r.errorAt(r.line, i, err)
		}
		r.Columns = append(r.Columns, column)
	}
	r.spaced = r.isSpaced(line)
	if r.KeyCount > len(r.Columns) {
		return r.errorAt(r.line, len(r.Columns), fmt.Errorf("the file name asks for %d key columns, and the header has %d", r.KeyCount, len(r.Columns)))
	}
	return nil
}

// splitHeader does not split a type such as DECIMAL(15,2), quoted or not.
func (r *Reader) splitHeader(line string) ([]string, error) {
	parts := strings.Split(line, string(r.separator))
	if r.csv != nil {
		var err error
		if parts, err = r.csv.splitHeader(line); err != nil {
			return nil, err
		}
	}
	var cells []string
	start, depth := 0, 0
	for i, part := range parts {
		depth += strings.Count(part, "(") - strings.Count(part, ")")
		if depth <= 0 || r.separator[0] != ',' || i == len(parts)-1 {
			cells = append(cells, strings.Join(parts[start:i+1], ","))
			start, depth = i+1, 0
		}
	}
	return cells, nil
}

func parseColumn(cell string) (Column, error) {
	cell, index := strings.CutPrefix(strings.TrimSpace(cell), "!")
	name, typeText, typed := strings.Cut(cell, ":")
	column := Column{Name: strings.TrimSpace(name), Index: index}
	if err := checkIdentifier(column.Name, true); err != nil {
		return column, fmt.Errorf("the header's column name %w", err)
	}
	if !strings.ContainsFunc(column.Name, unicode.IsLetter) {
		return column, errors.New("the column name has no letter; is the header line missing, or does it start with #?")
	}
	if typed {
		parsed, err := parseType(strings.TrimSpace(typeText))
		if err != nil {
			return column, fmt.Errorf("%s: %w", column.Name, err)
		}
		column.Type = parsed.sql
	}
	return column, nil
}

func (h *Header) indexOf(name string) int {
	return slices.IndexFunc(h.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
}
