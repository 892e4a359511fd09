package basefile

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode"
	"unicode/utf8"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxLineBytes is the limit on one row, however many lines its CSV quoting spans.
const MaxLineBytes = 16 << 20

const maxHeaderBytes = 1 << 20

var (
	errTooLong = fmt.Errorf("the line is longer than %d MiB", MaxLineBytes>>20)
	errNotUTF8 = errors.New("is not valid UTF-8; save the file as UTF-8")
)

// Reader streams a file's rows, holding one at a time.
type Reader struct {
	Header

	scanner    *bufio.Scanner
	separator  []byte
	csv        *csvSplitter // nil where backslashes escape
	lines      int          // read so far
	crlf       bool
	spaced     bool // the header has a space after each separator
	padding    int  // empty cells that end the header line
	headerText []byte
	cells      [][]byte
}

// Row is one row of a file.
type Row struct {
	// Line is where the row starts.
	Line int
	// Cells has one value for each column, nil for NULL. It is valid until the next Read.
	Cells [][]byte
}

// NewReader parses a file's name and reads its header. A separator of 0 means
// tab. Comma and semicolon bring CSV quoting; any other, backslash escapes.
func NewReader(name string, source io.Reader, separator rune) (*Reader, error) {
	separator = cmp.Or(separator, '\t')
	if !utf8.ValidRune(separator) || unicode.In(separator, unicode.L, unicode.N) || bytes.ContainsRune([]byte("\r\n\\\"'!:#_()"), separator) {
		return nil, &Error{File: name, Err: fmt.Errorf("%q cannot be the separator", separator)}
	}
	parsed, err := ParseName(name)
	if err != nil {
		return nil, err
	}
	r := &Reader{
		Name: parsed, Settings: map[string]string{}, file: name,
		scanner:   bufio.NewScanner(transform.NewReader(source, textunicode.BOMOverride(transform.Nop))),
		separator: []byte(string(separator)),
	}
	r.scanner.Buffer(make([]byte, 64<<10), MaxLineBytes+len("\r\n"))
	r.scanner.Split(splitLines())
	if separator == ',' || separator == ';' {
		r.csv = newCSVSplitter(separator)
	}
	if err := r.readHeader(); err != nil {
		return nil, err
	}
	return r, nil
}

// splitLines differs from bufio.ScanLines in keeping a CR, which may be data,
// and in not searching the start of a long line again after each read.
func splitLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if i := bytes.IndexByte(data[searched:], '\n'); i >= 0 {
			end := searched + i
			searched = 0
			return end + 1, data[:end], nil
		}
		if atEOF && len(data) > 0 {
			searched = 0
			return len(data), data, nil
		}
		searched = len(data)
		return 0, nil, nil
	}
}

func (r *Reader) readLine() ([]byte, error) {
	// After a failed read the scanner still yields the part of a line that it has.
	scanned, err := r.scanner.Scan(), r.scanner.Err()
	if errors.Is(err, bufio.ErrTooLong) || len(bytes.TrimSuffix(r.scanner.Bytes(), []byte("\r"))) > MaxLineBytes {
		err = errTooLong
	}
	if err != nil {
		return nil, r.errorAt(r.lines+1, wholeLine, err)
	}
	if !scanned {
		return nil, io.EOF
	}
	r.lines++
	return r.scanner.Bytes(), nil
}

// Read returns the next row, or io.EOF. Any other error is an *Error.
func (r *Reader) Read() (Row, error) {
	for {
		line, err := r.readLine()
		if err != nil {
			return Row{}, err
		}
		if r.isBlank(line) && !r.couldBeClientRow(line) {
			continue
		}
		start := r.lines
		if err := r.split(line); err != nil {
			return Row{}, err
		}
		r.dropPadding()
		if got, want := len(r.cells), len(r.Columns); got > want {
			return Row{}, r.errorAt(start, want, fmt.Errorf("the row has more columns than the header's %d; is there a %q inside a value or at the end?", want, r.separator))
		} else if got < want {
			return Row{}, r.errorAt(start, got, fmt.Errorf("the row has only %d of the header's %d columns", got, want))
		}
		return Row{Line: start, Cells: r.cells}, nil
	}
}

// dropPadding removes the empty cells that stand under the header's.
func (r *Reader) dropPadding() {
	if width := len(r.Columns); r.padding > 0 && len(r.cells) == width+r.padding && allBlank(r.cells[width:]) {
		r.cells = r.cells[:width]
	}
}

func allBlank(cells [][]byte) bool {
	return !slices.ContainsFunc(cells, func(cell []byte) bool { return cell == nil || len(bytes.TrimSpace(cell)) > 0 })
}

// isBlank also holds for the separators that a spreadsheet writes for an empty row.
func (r *Reader) isBlank(line []byte) bool {
	for len(line) > 0 {
		line = bytes.TrimLeft(line, " \t\r")
		rest, found := bytes.CutPrefix(line, r.separator)
		if !found {
			break
		}
		line = rest
	}
	return len(line) == 0
}

// couldBeClientRow reports whether a blank line may be a row of blank strings.
func (r *Reader) couldBeClientRow(line []byte) bool {
	return r.fromClient && len(line) > 0 && bytes.Count(line, r.separator) == len(r.Columns)-1
}

func (r *Reader) split(line []byte) error {
	text, endsInCR := bytes.CutSuffix(line, []byte("\r"))
	switch {
	case bytes.Equal(bytes.TrimPrefix(text, []byte("\ufeff")), r.headerText):
		return r.errorAt(r.lines, wholeLine, errors.New("the header line appears again; were two files joined?"))
	case r.csv != nil:
		return r.splitCSV(line)
	case endsInCR && r.fromClient: // The client does not escape a CR.
		return r.splitEscaped(line)
	case endsInCR && !r.crlf:
		return r.errorAt(r.lines, len(r.Columns)-1, errors.New(`the line ends in CRLF and the header in LF, so the CR may be data; use one line ending, and \r for a CR in a value`))
	default:
		return r.splitEscaped(text)
	}
}
