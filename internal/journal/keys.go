package journal

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/lockstep-sql/lockstep/image"
)

// Section is the keys of one table. An intent's row_keys column holds sections
// as lines of JSON, so that those of several transactions can be concatenated.
type Section struct {
	Header
	// Keys holds a JSON array for each key, in the form of image.AppendJSON.
	Keys []json.RawMessage `json:"keys"`
}

// Header says what a section's keys meant when they were written.
type Header struct {
	Schema  string   `json:"schema"`
	Table   string   `json:"table"`
	Target  string   `json:"target"`
	Columns []string `json:"columns"`
	Kinds   []string `json:"kinds"`
}

func headerOf(table *image.Table) Header {
	h := Header{Schema: table.Schema, Table: table.Name, Target: table.TargetName()}
	for _, i := range table.Key {
		h.Columns = append(h.Columns, table.Columns[i].Name)
		h.Kinds = append(h.Kinds, table.Columns[i].Kind.String())
	}
	return h
}

// opening returns a section's text up to its first key.
func (h Header) opening() []byte {
	text, _ := json.Marshal(h) // strings always marshal
	return append(text[:len(text)-1], `,"keys":[`...)
}

const closing = "]}\n"

// SectionOf returns the section that names the keys.
func SectionOf(table *image.Table, keys []image.Key) Section {
	s := Section{Header: headerOf(table), Keys: make([]json.RawMessage, len(keys))}
	for i, key := range keys {
		s.Keys[i] = appendKey(nil, table, table.KeyRow(key))
	}
	return s
}

func appendKey(dst []byte, table *image.Table, row image.Row) []byte {
	dst = append(dst, '[')
	for i, column := range table.Key {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = image.AppendJSON(dst, row[column])
	}
	return append(dst, ']')
}

// Parse returns the section's keys. It fails if they no longer mean the same
// documents, because the table's key or target has changed.
func (s Section) Parse(table *image.Table) ([]image.Key, error) {
	current := headerOf(table)
	if !slices.Equal(s.Columns, current.Columns) || !slices.Equal(s.Kinds, current.Kinds) {
		return nil, fmt.Errorf("the key of %s has changed from %v %v", table, s.Columns, s.Kinds)
	}
	if s.Target != current.Target {
		return nil, fmt.Errorf("the target of %s is %s here, not %s", table, current.Target, s.Target)
	}
	keys := make([]image.Key, len(s.Keys))
	for i, raw := range s.Keys {
		var parts []json.RawMessage
		if json.Unmarshal(raw, &parts) != nil || len(parts) != len(table.Key) {
			return nil, ErrMalformed
		}
		keys[i] = make(image.Key, len(parts))
		for p, part := range parts {
			value, err := table.Columns[table.Key[p]].ParseJSON(part)
			if err != nil || value == nil {
				return nil, ErrMalformed
			}
			keys[i][p] = value
		}
	}
	return keys, nil
}

// ErrMalformed reports keys that lockstep did not write.
var ErrMalformed = errors.New("the intent's keys are malformed")

func decode(text []byte) ([]Section, error) {
	var sections []Section
	for line := range bytes.Lines(text) {
		var s Section
		if json.Unmarshal(line, &s) != nil || s.Table == "" {
			return nil, ErrMalformed
		}
		sections = append(sections, s)
	}
	return Merge(sections), nil
}

// Merge returns one section for each header, with each key once.
func Merge(sections []Section) []Section {
	type place struct {
		index int
		seen  map[string]bool
	}
	var merged []Section
	places := map[string]place{}
	for _, s := range sections {
		header := string(s.opening())
		p, known := places[header]
		if !known {
			p = place{index: len(merged), seen: map[string]bool{}}
			places[header] = p
			merged = append(merged, Section{Header: s.Header})
		}
		for _, key := range s.Keys {
			if !p.seen[string(key)] {
				p.seen[string(key)] = true
				merged[p.index].Keys = append(merged[p.index].Keys, key)
			}
		}
	}
	return merged
}

// compact rewrites the keys of many transactions with each header and key once.
func compact(text []byte) []byte {
	sections, err := decode(text)
	if err != nil {
		return text
	}
	e := encoder{limit: math.MaxInt}
	e.addSections(sections)
	return e.last()
}

// CountKeys returns how many keys the sections hold.
func CountKeys(sections []Section) int {
	n := 0
	for _, s := range sections {
		n += len(s.Keys)
	}
	return n
}

// encoder writes sections into pieces of at most limit bytes, a row's worth each.
type encoder struct {
	limit int
	full  [][]byte
	piece []byte
	// open is the opening of the section that piece ends in.
	open []byte
}

func (e *encoder) add(opening, key []byte) {
	same := bytes.Equal(opening, e.open)
	if len(e.piece) > 0 && len(e.piece)+len(opening)+len(key)+2*len(closing) > e.limit {
		e.full = append(e.full, e.last())
		e.piece, same = nil, false
	}
	switch {
	case same:
		e.piece = append(e.piece, ',')
	case len(e.piece) > 0:
		e.piece = append(append(e.piece, closing...), opening...)
	default:
		e.piece = append(make([]byte, 0, 2*len(opening)+len(key)), opening...)
	}
	e.open = opening
	e.piece = append(e.piece, key...)
}

func (e *encoder) addSections(sections []Section) {
	for _, s := range sections {
		opening := s.opening()
		for _, key := range s.Keys {
			e.add(opening, key)
		}
	}
}

// last closes and returns the piece that follows the full ones.
func (e *encoder) last() []byte {
	if len(e.piece) == 0 {
		return nil
	}
	return append(e.piece, closing...)
}

func (j *Journal) encodeChanges(changes []image.Change) encoder {
	e := encoder{limit: int(j.pieceSize.Load())}
	var (
		table   *image.Table
		opening []byte
		buf     [128]byte
	)
	for _, c := range changes {
		if c.Table != table {
			table, opening = c.Table, j.openingOf(c.Table)
		}
		e.add(opening, appendKey(buf[:0], table, c.Row()))
		if c.Op() == image.Update && !table.SameKey(c.Before, c.After) {
			e.add(opening, appendKey(buf[:0], table, c.Before))
		}
	}
	return e
}

func (j *Journal) openingOf(table *image.Table) []byte {
	opening, cached := j.headers.Get(table)
	if !cached {
		opening = headerOf(table).opening()
		j.headers.Add(table, opening)
	}
	return opening
}

func (j *Journal) encodeSections(sections []Section) [][]byte {
	e := encoder{limit: int(j.pieceSize.Load())}
	e.addSections(sections)
	if last := e.last(); last != nil {
		return append(e.full, last)
	}
	return nil
}
