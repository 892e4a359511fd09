package capture

import (
	"cmp"
	sqldriver "database/sql/driver"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/internal/wire"
	"github.com/lockstep-sql/lockstep/parser"
)

// materialize runs the query of an INSERT … SELECT once, and keeps its rows as
// literals. The ids that the server generates for a query's rows are not
// consecutive, while those for a list of values are.
func (in *insertion) materialize() error {
	edits, err := in.queryEdits()
	if err != nil {
		return err
	}
	width := in.listed + len(in.sources)
	writeQuery := func(list func(i int) string) {
		in.sql.Write("WITH _lockstep(")
		for i := range width {
			in.sql.Separate(i).Write(selectedName(i))
		}
		in.sql.Write(") AS (")
		in.edited(in.Query, edits)
		in.sql.Write(") ", in.selects())
		for i := range width {
			in.sql.Separate(i).Write(list(i))
		}
		in.sql.Write(" FROM _lockstep")
	}

	// The server's checks on the statement as a whole come first.
	if err := in.conn.Judge(in.ctx, in.Plan.Text); err != nil {
		return err
	}
	var described wire.Buffer
	// Asked for no rows, the server may still run the query and its stored functions.
	calls := len(in.Plan.Effects.Functions) > 0
	if calls {
		in.sql.Write("SAVEPOINT " + probeSavepoint).Do()
	}
	writeQuery(selectedName)
	if in.sql.Write(" LIMIT 0").Described(described.Describe, described.Add); calls {
		in.sql.Write("ROLLBACK TO SAVEPOINT " + probeSavepoint).Do()
	}
	in.restoreVariables()
	if err := in.flush(); err != nil {
		return err
	}
	// The server buffers the rows of a query that reads the table it fills.
	buffered := slices.ContainsFunc(in.Plan.Effects.Sources, func(source parser.Name) bool { return in.Tables[0].Answers(source) })
	transfers := make([]transfer, width)
	for i, t := range described.Types {
		var target *catalog.Column
		if i < in.listed {
			target = in.columns[i]
		}
		transfers[i] = transferOf(selectedName(i), catalog.ResultType(t.Name, t.Precision, t.Scale), target, buffered)
	}

	in.freeze()
	in.selected = [][]string{}
	var size int64
	writeQuery(func(i int) string { return transfers[i].sql })
	in.sql.Write(noLimit).Rows(func(row []sqldriver.Value) error {
		literals := make([]string, width)
		for i, value := range row {
			if literals[i] = "NULL"; value != nil {
				literals[i] = transfers[i].literal(wire.Text(value))
			}
			if literals[i] == "" {
				return Refuse("it copies a TIMESTAMP that is ambiguous in the session's time zone; SET time_zone = '+00:00' first")
			}
			size += int64(len(literals[i])) + 16
		}
		if in.selected = append(in.selected, literals); in.Used+size > in.limit {
			return in.tooLarge()
		}
		return nil
	})
	in.queueStrictness()
	return in.flush()
}

func selectedName(i int) string { return "_c" + strconv.Itoa(i) }

// isGiven reports whether item i of the select list is an argument or a literal.
// It goes into each row as written, since its type depends on the column it fills.
func (in *insertion) isGiven(i int) bool {
	return i < len(in.SelectList) && (in.SelectList[i].Form == parser.Placeholder || in.SelectList[i].Form == parser.Constant)
}

// givenBytes is the most that those items add to the text of a row.
func (in *insertion) givenBytes() (size int) {
	for i, item := range in.SelectList {
		if !in.isGiven(i) {
			continue
		}
		if size += item.End - item.Start + 16; item.Form == parser.Placeholder {
			size += 2 * len(image.Text(in.Args[item.Param].Value))
		}
	}
	return size
}

// queryEdits locks the query as the INSERT would, and adds the columns that ON
// DUPLICATE KEY UPDATE reads from it.
func (in *insertion) queryEdits() ([]parser.Edit, error) {
	edits := slices.Clone(in.OuterOptions)
	for i, item := range in.SelectList {
		if in.isGiven(i) && !item.Aliased { // the query may read an alias
			edits = append(edits, parser.Edit{Span: item.Span, Text: "NULL"})
		} else if item.IsColumn && in.missedColumn { // MySQL 9 can fail to rename a BIT column of a nested query
			edits = append(edits, parser.Edit{Start: item.End, End: item.End, Text: " AS " + selectedName(i)})
		}
	}
	for _, column := range in.SourceColumns {
		if in.t.Column(column.Name) != nil && (column.Of.Table == "" || in.Tables[0].Answers(column.Of)) {
			continue
		} else if in.SelectListEnd == 0 {
			return nil, Refuse("ON DUPLICATE KEY UPDATE reads a column of a UNION or TABLE query; use VALUES(column)")
		}
		in.sources = append(in.sources, column)
		edits = append(edits, parser.Edit{
			Start: in.SelectListEnd, End: in.SelectListEnd, Text: "," + in.Plan.Text[column.Start:column.End],
		})
	}
	if in.SortsWithoutLimit && in.conn.Session.Dialect.MariaDB { // it would drop the ORDER BY of a nested query
		edits = append(edits, parser.Edit{Start: in.Query.End, End: in.Query.End, Text: noLimit})
	}
	if !in.readsCommitted() {
		edits = append(edits, in.QueryEdits...)
	}
	slices.SortStableFunc(edits, func(a, b parser.Edit) int { return cmp.Compare(a.Start, b.Start) })
	return edits, nil
}

// sourceEdits puts a selected row's values in place of the query's columns.
func (in *insertion) sourceEdits(r row) []parser.Edit {
	edits := make([]parser.Edit, len(in.sources))
	for i, column := range in.sources {
		edits[i] = parser.Edit{Span: column.Span, Text: "(" + in.selected[r.n][in.listed+i] + ")"}
	}
	return edits
}

// transfer carries one column of a query into an INSERT.
type transfer struct {
	sql string
	// literal returns "" for a value that cannot be carried.
	literal func(text string) string
}

func isNumeric(c *catalog.Column) bool {
	return c != nil && slices.Contains([]image.Kind{
		image.KindInt, image.KindUint, image.KindDecimal, image.KindFloat, image.KindDouble, image.KindBit, image.KindYear,
	}, c.Kind)
}

// transferOf keeps a value's type, so that the server converts the literal as
// it would have converted the value. Target is nil for a value that is not stored.
func transferOf(name string, source parser.ColumnDefinition, target *catalog.Column, buffered bool) transfer {
	number := func(text string) string { return text }
	binary := func(text string) string { return "_binary x'" + hex.EncodeToString([]byte(text)) + "'" }
	bytesOf := "CAST(" + name + " AS BINARY)"
	numeric := isNumeric(target)
	switch kind := catalog.KindOf(source); {
	case kind == image.KindDecimal && numeric && !buffered:
		// A quotient has more digits than it prints, until a temporary table holds it.
		scale := max(source.Scale, min(30, 65-source.Length+source.Scale))
		return transfer{fmt.Sprintf("CAST(%s AS DECIMAL(65,%d))", name, scale), trimZeros}
	case kind == image.KindInt, kind == image.KindUint, kind == image.KindDecimal, kind == image.KindYear,
		kind == image.KindBit && (numeric || target == nil),
		numeric && (kind == image.KindEnum || kind == image.KindSet || kind == image.KindTime || kind == image.KindDate ||
			kind == image.KindDateTime || kind == image.KindTimestamp):
		return transfer{name + "+0", number}
	case kind == image.KindFloat, kind == image.KindDouble:
		return transfer{name + "*1e0", func(text string) string {
			f, _ := strconv.ParseFloat(text, 64)
			return strconv.FormatFloat(f, 'e', -1, 64)
		}}
	case target != nil && target.Kind == image.KindTime && kind == image.KindDate: // as text, its year would be read as a time
		return transfer{"CAST(CAST(" + name + " AS TIME) AS BINARY)", parser.StringLiteral}
	case target != nil && isTemporal(target) && kind == image.KindTime: // it counts from today
		return transfer{"CAST(CAST(" + name + " AS DATETIME(6)) AS BINARY)", parser.StringLiteral}
	case kind == image.KindTimestamp && target != nil && target.Kind == image.KindTimestamp:
		return transfer{
			fmt.Sprintf("IF(UNIX_TIMESTAMP(%s)<>UNIX_TIMESTAMP(CONCAT(%[1]s)) IS TRUE,x'',%s)", name, bytesOf),
			func(text string) string { return strings.TrimPrefix(parser.StringLiteral(text), "''") },
		}
	case kind == image.KindBytes, kind == image.KindGeometry:
		return transfer{name, binary}
	case kind == image.KindBit, target != nil && target.Kind == image.KindBytes:
		return transfer{bytesOf, binary}
	}
	return transfer{"CAST(CONVERT(" + name + " USING utf8mb4) AS BINARY)", func(text string) string {
		if !utf8.ValidString(text) {
			return binary(text)
		}
		return parser.StringLiteral(text)
	}}
}

func trimZeros(decimal string) string {
	if strings.Contains(decimal, ".") {
		return strings.TrimSuffix(strings.TrimRight(decimal, "0"), ".")
	}
	return decimal
}
