package basefile_test

import (
	"strings"
	"testing"

	"github.com/lockstep-sql/lockstep/basefile"
)

func TestQuotedLineBreaks(t *testing.T) {
	for file, want := range map[string]string{
		"id,a,b\n1,\"x\r\n\r\ny\nz\",NULL\n":  "x\r\n\r\ny\nz",
		"id,a,b\n1,\"x\r\ny\",NULL\r\n":       "x\r\ny",
		"id,a,b\r\n1,\"x\r\ny\nz\",NULL\r\n":  "x\ny\nz",
		"id,a,b\r\r\n1,\"x\r\ny\",NULL\r\r\n": "x\ny",
	} {
		reader, err := basefile.NewReader("d#t#20240131#1#0.csv", strings.NewReader(file), ',')
		if err != nil {
			t.Fatal(err)
		}
		if row, err := reader.Read(); err != nil || string(row.Cells[1]) != want || row.Cells[2] != nil {
			t.Errorf("%q: got %q, %v; want %q and NULL", file, row.Cells, err, want)
		}
	}
}
