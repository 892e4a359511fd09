package basefile

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"
)

const sampleName = "db#t#20240131#1#0.txt"

// readAll renders the rows as cell|cell, with NULL as <nil>.
func readAll(source io.Reader, separator rune) (*Header, []string, error) {
	reader, err := NewReader(sampleName, source, separator)
	if err != nil {
		return nil, nil, err
	}
	var rows []string
	for {
		row, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return &reader.Header, rows, nil
		} else if err != nil {
			return nil, nil, err
		}
		var cells []string
		for _, cell := range row.Cells {
			if cell == nil {
				cell = []byte("<nil>")
			}
			cells = append(cells, string(cell))
		}
		rows = append(rows, strings.Join(cells, "|"))
	}
}

func wantError(t *testing.T, err error, line, column int, text string) {
	t.Helper()
	placed, ok := errors.AsType[*Error](err)
	if !ok || placed.File == "" || placed.Line != line || placed.Column != column || !strings.Contains(err.Error(), text) {
		t.Fatalf("error = %v; want line %d, column %d and %q", err, line, column, text)
	}
}

func TestParseName(t *testing.T) {
	day := time.Date(2017, 12, 14, 0, 0, 0, 0, time.UTC)
	moment := day.Add(15*time.Hour + 30*time.Minute)
	for path, want := range map[string]Name{
		"a#b/test#x_sum#20171214#1#0#fund_withdraw.txt": {"test", "x_sum", day, "fund_withdraw", 1, false},
		"d#t#2017-12-14#2#1.csv":                        {"d", "t", day, "", 2, true},
		"d#t#20171214153000#1#7#.txt":                   {"d", "t", moment, "", 1, true},
		"d#t#2017-12-14T15.30#1#0":                      {"d", "t", moment, "", 1, false},
		"d#订单#20171214_1530#1#0#v1.2 #3.txt":            {"d", "订单", moment, "v1.2 #3", 1, false},
	} {
		if got, err := ParseName(path); err != nil || got != want {
			t.Errorf("%s: got %+v, %v", path, got, err)
		}
	}
	for path, want := range map[string]string{
		"orders.txt":              "want {db}#{table}",
		"#t#20171214#1#0.txt":     "database's name is empty",
		"d#t`;x#20171214#1#0.txt": "table's name contains '`'",
		"d#t#20171314#1#0.txt":    "no date",
		"d#t#1#0#note.txt":        "no date",
		"d#t#20171214#0#0.txt":    "key count",
		"d#t#20171214#1#no.txt":   "erase",
	} {
		_, err := ParseName(path)
		wantError(t, err, 0, 0, want)
	}
}

func TestSavedFormsReadAsTheCleanFile(t *testing.T) {
	const clean = "# owner = finance\nid:INT\t!name\tamount:DECIMAL(15,2)\n1\tZoë\t2.50\n#2\t\tNULL\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, form := range map[string]struct {
		text      string
		separator rune
	}{
		"clean":           {clean, 0},
		"CRLF":            {strings.ReplaceAll(clean, "\n", "\r\n"), 0},
		"BOM":             {"\ufeff" + clean, 0},
		"UTF-16":          {utf16, 0},
		"blank lines":     {"\n" + strings.ReplaceAll(clean, "\n", "\n\n  \n\t\t\n"), 0},
		"no last newline": {strings.TrimSuffix(clean, "\n"), 0},
		"loose header":    {"// a comment\n  //Owner=finance \t\n id : int \t ! name \tamount: decimal( 15 , 2 )\n1\tZoë\t2.50\n#2\t\t\\N", 0},
		"comma":           {strings.ReplaceAll(clean, "\t", ",") + ",,\n", ','},
		"quoted":          {"#owner=finance\r\n\"id:INT\", \"!name\",\"amount:DECIMAL(15,2)\"\r\n\"1\",\"Zoë\",\"2.50\"\r\n#2,\"\",NULL", ','},
		"spaced":          {strings.ReplaceAll(clean, "\t", ", "), ','},
		"trailing tabs":   {strings.ReplaceAll(clean, "\n", "\t\n"), 0},
		"semicolon":       {strings.ReplaceAll(clean, "\t", ";"), ';'},
		"wide separator":  {strings.ReplaceAll(clean, "\t", "¦"), '¦'},
	} {
		t.Run(name, func(t *testing.T) {
			header, rows, err := readAll(iotest.OneByteReader(strings.NewReader(form.text)), form.separator)
			if err != nil {
				t.Fatal(err)
			}
			got := fmt.Sprint(header.Columns, header.Settings, rows)
			if want := "[{id INT false} {name  true} {amount DECIMAL(15,2) false}] map[owner:finance] [1|Zoë|2.50 #2||<nil>]"; got != want {
				t.Errorf("got  %s\nwant %s", got, want)
			}
		})
	}
}

func TestCells(t *testing.T) {
	for _, c := range []struct {
		separator rune
		text      string
		want      []string
	}{
		{0, "a\tb\n\\t\\n\\\\\\0\t\"q\" 'r'\n\\\\N\tnull\n", []string{"\t\n\\\x00|\"q\" 'r'", `\N|null`}},
		{0, "a\tb\n1\tends in CR\r\n\t\n", []string{"1|ends in CR\r", "|"}},
		{',', "a, b,c\n1, x, y\n", []string{"1| x| y"}},
		{'|', "a|b\nx\\|y|\\r\n", []string{"x|y|\r"}},
		{',', "a,b\n\"x\n\n\"\"y\"\",\",\"NULL\"\nC:\\new,NULL\n", []string{"x\n\n\"y\",|NULL", `C:\new|<nil>`}},
	} {
		if _, rows, err := readAll(strings.NewReader(c.text), c.separator); err != nil || !reflect.DeepEqual(rows, c.want) {
			t.Errorf("%q: got %q, %v", c.text, rows, err)
		}
	}
}

func TestCommands(t *testing.T) {
	header, _, err := readAll(strings.NewReader("# Before_Command = DO ';', \"\\\";\"; /* ; */ DO 2; -- ; DROP\n"+
		"// after_command=DO 3\n# after_command =\n# after_command = (SELECT 4);\n# the before_command is above\na\n"), 0)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := fmt.Sprint(header.Before, header.After), `[{DO ';', "\";" 1} {/* ; */ DO 2 1}] [{DO 3 2} {(SELECT 4) 4}]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestReaderErrors(t *testing.T) {
	for _, c := range []struct {
		separator    rune
		text         string
		line, column int
		want         string
	}{
		{0, "", 0, 0, "no header"},
		{'"', "a\n", 0, 0, "cannot be the separator"},
		{0, "# note\ra\tb\r1\t2\r", 1, 0, "CR alone"},
		{0, "a\x00\t\x00", 1, 0, "not UTF-8"},
		{0, "id:INT,name\n", 1, 1, "separated by ','"},
		{0, "#id\tname\n1\tAda\n", 2, 1, "header line missing"},
		{0, "a\tA\n", 1, 2, "repeats"},
		{0, "a\t\tb\n", 1, 2, "is empty"},
		{0, "a\t\n1\t2\n", 2, 2, "more columns"},
		{0, "\"a\"\t\"b\"\n", 1, 1, "header is quoted"},
		{0, "a\tb`c\n", 1, 2, "contains '`'"},
		{0, "a\tb:INT); DROP TABLE t; --\n", 1, 2, "not of the form"},
		{0, "a\tb:INT DEFAULT 1\n", 1, 2, "not of the form"},
		{0, "a\tb:MONEY\n", 1, 2, "no MySQL type"},
		{0, "a\tb:VARCHAR\n", 1, 2, "needs a length"},
		{0, "a\tb:DECIMAL(2,5)\n", 1, 2, "not a valid size"},
		{0, "a\tb:DATE(3)\n", 1, 2, "not a valid size"},
		{0, "a\tb:INT('x')\n", 1, 2, "labels"},
		{0, "# before-command = DO 1\na\n", 1, 0, "looks like a command"},
		{0, "# after_command: DO 1\na\n", 1, 0, "looks like a command"},
		{0, "# before_command = DO 1; TRUNCATE t\na\n", 1, 0, "use DELETE for TRUNCATE"},
		{0, "# before_command = /*! DROP TABLE t */\na\n", 1, 0, "must start with"},
		{0, "a\tb\n\n1\n", 3, 2, "only 1 of"},
		{0, "a\tb\n1\t2\t\n", 2, 3, "more columns"},
		{0, "a\tb\n1\tC:\\dir\n", 2, 2, "unknown escape"},
		{0, "a\tb\n1\tx\\\n", 2, 2, "unknown escape"},
		{0, "a:INT\tb\n1\tx\r\n", 2, 2, "CRLF"},
		{0, "a\tb\n1\t2\na\tb\n", 3, 0, "appears again"},
		{',', "a,b\n\"1\n\",2\n3,5\" disk\n4,x\n", 4, 2, "double each"},
		{',', "a,b\n1,\"open\n2,x\n", 2, 2, "double each"},
	} {
		t.Run(c.want, func(t *testing.T) {
			_, _, err := readAll(strings.NewReader(c.text), c.separator)
			wantError(t, err, c.line, c.column, c.want)
		})
	}
}

func TestFailedReadYieldsNoPartialRow(t *testing.T) {
	_, _, err := readAll(io.MultiReader(strings.NewReader("a\tb\n1\tcut sh"), iotest.ErrReader(io.ErrUnexpectedEOF)), 0)
	wantError(t, err, 2, 0, "unexpected EOF")
}

type endless struct {
	unit string
	read int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, strings.Repeat(e.unit, len(p)/len(e.unit)+1))
	e.read += n
	return n, nil
}

func TestEndlessLineIsRefusedAtTheLimit(t *testing.T) {
	for start, unit := range map[string]string{"a\n": "x", "a\n\"": strings.Repeat("x", 63) + "\n"} {
		source := &endless{unit: unit}
		_, _, err := readAll(io.MultiReader(strings.NewReader(start), source), ',')
		wantError(t, err, 2, 0, "longer than 16 MiB")
		if source.read > MaxLineBytes+1<<20 {
			t.Errorf("read %d bytes", source.read)
		}
	}
	if _, rows, err := readAll(strings.NewReader("a\r\n"+strings.Repeat("x", MaxLineBytes)+"\r\n"), 0); err != nil || len(rows[0]) != MaxLineBytes {
		t.Errorf("a line at the limit: %v", err)
	}
}

// FuzzReader checks that any input gives rows as wide as the header or an
// *Error, and that no type in a header changes when it is rebuilt.
func FuzzReader(f *testing.F) {
	f.Add("# before_command = DO ';'\n!a:ENUM('x''y','\\\\')\tb:DECIMAL(5,2)\n\\t\tNULL\r\n", '\t')
	f.Add("\ufeffa,b:DECIMAL(5,2)\r\n\"x\r\n\"\"\",NULL\n\n1,\"NULL\"", ',')
	f.Add("a|b\n\\||\\N", '|')
	f.Fuzz(func(t *testing.T, text string, separator rune) {
		reader, err := NewReader(sampleName, strings.NewReader(text), separator)
		if err == nil {
			for _, column := range reader.Columns {
				if again, _ := parseType(column.Type); again.sql != column.Type {
					t.Fatalf("type %s became %s", column.Type, again.sql)
				}
			}
		}
		for err == nil {
			var row Row
			if row, err = reader.Read(); err == nil && len(row.Cells) != len(reader.Columns) {
				t.Fatalf("%d cells for %d columns", len(row.Cells), len(reader.Columns))
			}
		}
		if _, ok := errors.AsType[*Error](err); !ok && !errors.Is(err, io.EOF) {
			t.Fatalf("unplaced error %v", err)
		}
	})
}

var clientEscaper = strings.NewReplacer("\t", `\t`, "\n", `\n`, `\`, `\\`, "\x00", `\0`)

func FuzzCellsRoundTrip(f *testing.F) {
	f.Add("a\tb\n\\N", "\"x\",\x00\r")
	f.Fuzz(func(t *testing.T, a, b string) {
		check := func(text string, separator rune) {
			_, rows, err := readAll(strings.NewReader(text), separator)
			if err != nil || len(rows) != 1 || rows[0] != "1|"+a+"|"+b {
				t.Fatalf("%q: got %q, %v", text, rows, err)
			}
		}
		if a != nullText && b != nullText {
			check("k\ta\tb\n1\t"+clientEscaper.Replace(a)+"\t"+clientEscaper.Replace(b)+"\n", 0)
		}
		if quote := strings.NewReplacer(`"`, `""`).Replace; !strings.Contains(a+"|"+b, "\r\n") {
			check("k,a,b\n1,\""+quote(a)+"\",\""+quote(b)+"\"\n", ',')
		}
	})
}
