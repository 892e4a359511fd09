package basefile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strings"
)

// csvSplitter gives encoding/csv one record at a time, because that has no
// limit on a record's size and does not say whether a cell was quoted.
type csvSplitter struct {
	record     []byte
	lineStarts []int
	source     bytes.Reader
	parser     *csv.Reader
	parsed     int // lines given to parser before this record
	values     []byte
}

func newCSVSplitter(separator rune) *csvSplitter {
	s := &csvSplitter{}
	s.parser = csv.NewReader(&s.source)
	s.parser.Comma, s.parser.FieldsPerRecord, s.parser.ReuseRecord = separator, -1, true
	return s
}

func (s *csvSplitter) splitHeader(line string) ([]string, error) {
	parser := csv.NewReader(strings.NewReader(line))
	parser.Comma, parser.TrimLeadingSpace, parser.LazyQuotes = s.parser.Comma, true, true
	return parser.Read()
}

func (r *Reader) splitCSV(line []byte) error {
	s, start := r.csv, r.lines
	if err := r.gatherRecord(line); err != nil {
		return err
	}
	s.source.Reset(s.record)
	s.parser.TrimLeadingSpace = r.spaced && r.isSpaced(s.record)
	fields, err := s.parser.Read()
	if parseError, ok := errors.AsType[*csv.ParseError](err); ok {
		return r.errorAt(start, len(fields), fmt.Errorf(`%w; quote the whole cell and double each " inside it`, parseError.Err))
	} else if err != nil {
		return r.errorAt(start, wholeLine, err)
	}
	// Sized first, so that appending moves no cell and an empty one is not nil.
	if cap(s.values) < len(s.record) {
		s.values = make([]byte, 0, 2*len(s.record))
	}
	values := s.values
	r.cells = r.cells[:0]
	for i, field := range fields {
		values = append(values, field...)
		cell := values[len(values)-len(field):]
		if field == nullText && !s.isQuoted(i) {
			cell = nil
		}
		r.cells = append(r.cells, cell)
	}
	s.parsed += len(s.lineStarts)
	return nil
}

// isSpaced reports whether a line is typed as "a, b, c".
func (r *Reader) isSpaced(line []byte) bool {
	return len(r.Columns) > 1 && bytes.Count(line, []byte{r.separator[0], ' '}) >= len(r.Columns)-1
}

// gatherRecord adds lines to the first until no quote is open.
func (r *Reader) gatherRecord(line []byte) error {
	s, start := r.csv, r.lines
	s.record, s.lineStarts = s.record[:0], s.lineStarts[:0]
	for quotes := 0; ; {
		s.lineStarts = append(s.lineStarts, len(s.record))
		text, endsInCR := bytes.CutSuffix(line, []byte("\r"))
		if quotes += bytes.Count(line, []byte(`"`)); quotes%2 == 0 {
			s.record = append(append(s.record, text...), '\n')
			return nil
		}
		s.record = append(s.record, line...)
		if endsInCR && !r.crlf {
			// Where lines end in LF, a quoted CR is data. The parser drops one.
			s.record = append(s.record, '\r')
		}
		s.record = append(s.record, '\n')
		var err error
		if line, err = r.readLine(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if len(s.record)+len(line) > MaxLineBytes {
			return r.errorAt(start, wholeLine, fmt.Errorf(`%w, or has a " that is never closed`, errTooLong))
		}
	}
}

func (s *csvSplitter) isQuoted(field int) bool {
	line, column := s.parser.FieldPos(field)
	return s.record[s.lineStarts[line-1-s.parsed]+column-1] == '"'
}
