package capture

import (
	"bytes"
	sqldriver "database/sql/driver"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/internal/wire"
	"github.com/lockstep-sql/lockstep/parser"
)

// A tape lets a write report on itself. An added assignment, which sets a
// carrier column to its own value, appends each row that the server is about to
// update to a user variable. The write thus runs once, with its own choice of
// rows, order and locks.
//
// Appending copies the variable, so a long tape spills from small variables into
// larger ones, and at last into numbered reels below max_allowed_packet.
type tape struct {
	s *statement
	// sizes holds the size at which each level spills. It is empty for a short tape.
	sizes []int
	reels int

	data   []byte
	fields [][]byte
	broken bool
	filled int
}

const (
	levelPrefix = variablePrefix + "t"
	reelPrefix  = variablePrefix + "r"
	reelCount   = variablePrefix + "reels"
	maxReels    = 256
)

// newTape queues the statement that blanks a tape. A short one holds one row.
func (s *statement) newTape(short bool) *tape {
	t := &tape{s: s}
	if !short {
		largest := s.conn.Session.MaxPacket / 2
		for size := 8 << 10; size < largest/2; size *= 24 {
			t.sizes = append(t.sizes, size)
		}
		t.sizes = append(t.sizes, largest)
		t.reels = int(min(maxReels, s.limit/int64(largest)+1))
	}
	t.queueBlank()
	return t
}

func (t *tape) levels() int { return max(1, len(t.sizes)) }

func (t *tape) queueBlank() {
	sql := t.s.sql.Write("SET " + reelCount + "=0")
	for i := range t.levels() {
		sql.Write("," + levelPrefix).Number(i).Write("=x''")
	}
	sql.Do()
}

// record writes the assignment. Fields writes the values, each with value.
func (t *tape) record(qualifier string, carrier *catalog.Column, fields func()) {
	sql := t.s.sql.Write(qualifier, carrier.SQL, "=IF(")
	if len(t.sizes) > 0 {
		sql.Write("IF(")
	}
	sql.Write("LENGTH(" + levelPrefix + "0:=CONCAT(" + levelPrefix + "0")
	fields()
	sql.Write("))")
	for i, size := range t.sizes {
		full := levelPrefix + strconv.Itoa(i)
		sql.Write("<").Number(size).Write(",0,")
		if i+1 < len(t.sizes) {
			next := levelPrefix + strconv.Itoa(i+1)
			sql.Write("IF(LENGTH(", next, ":=CONCAT(", next, ",", full, "))")
		} else {
			sql.Write("LENGTH(CASE " + reelCount + ":=" + reelCount + "+1")
			for reel := 1; reel <= t.reels; reel++ {
				sql.Write(" WHEN ").Number(reel).Write(" THEN "+reelPrefix).Number(reel).Write(":=", full)
			}
			sql.Write(" END)")
		}
		sql.Write("+LENGTH(", full, ":=x'')")
	}
	for range t.sizes {
		sql.Write(")")
	}
	sql.Write(",", qualifier, carrier.SQL, ",", qualifier, carrier.SQL, ")")
}

// value writes one field as its length, a colon and its bytes.
func (t *tape) value(write func()) {
	t.s.sql.Write(",IFNULL(LENGTH(")
	write()
	t.s.sql.Write("),'-'),':',IFNULL(")
	write()
	t.s.sql.Write(",x'')")
}

func (t *tape) field(sql string) { t.value(func() { t.s.sql.Write(sql) }) }

// column writes a value that Column.Exact has wrapped.
func (t *tape) column(c *catalog.Column, exact string) {
	if c.Kind == image.KindDouble || c.Kind == image.KindFloat {
		// MySQL cuts a double to 22 characters when it makes a string of it, except in JSON.
		exact = "IF(" + exact + " IS NULL,NULL,CAST(JSON_EXTRACT(JSON_ARRAY(" + exact + "),'$[0]') AS BINARY))"
	} else if c.Type == "vector" { // it mixes with no other type
		exact = "CAST(" + exact + " AS BINARY)"
	}
	t.field(exact)
}

func (t *tape) row(table *catalog.Table, qualifier string) {
	for _, f := range table.Fields {
		t.column(f.Column, table.FieldSQL(f, qualifier))
	}
}

func (t *tape) key(table *catalog.Table, qualifier string) {
	for _, c := range table.Key {
		t.column(c, c.Exact(qualifier+c.SQL))
	}
}

// play sends what is queued, and fetches the tape.
func (t *tape) play() error {
	sql := t.s.sql.Write("SELECT " + reelCount)
	for i := t.levels() - 1; i >= 0; i-- {
		sql.Write("," + levelPrefix).Number(i)
	}
	sql.Write(" LIMIT 1").Rows(func(row []sqldriver.Value) error {
		t.filled = int(wire.Integer(row[0]))
		return t.append(row[1:])
	})
	t.queueBlank() // the session keeps no row contents
	if err := t.s.finish(); err != nil {
		return err
	}
	if t.filled > 0 {
		if err := t.playReels(); err != nil {
			return err
		}
	}
	if t.broken {
		return fmt.Errorf("%w: a row is near the server's max_allowed_packet; raise that, or exclude the large columns", ErrTooLarge)
	}
	return nil
}

func (t *tape) playReels() error {
	last, overflows := t.data, t.filled > t.reels
	t.data = nil
	for reel := 1; reel <= min(t.filled, t.reels); reel++ {
		if !overflows {
			t.s.sql.Write("SELECT " + reelPrefix).Number(reel).Write(" LIMIT 1").Rows(t.append)
		}
		t.s.sql.Write("SET " + reelPrefix).Number(reel).Write("=NULL").Do()
	}
	if err := t.s.flush(); err != nil {
		return err
	} else if overflows {
		return t.s.tooLarge()
	}
	t.data = append(t.data, last...)
	return nil
}

func (t *tape) append(parts []sqldriver.Value) error {
	for _, part := range parts {
		if b, ok := part.([]byte); ok {
			t.data = append(t.data, b...)
		} else {
			t.data = append(t.data, wire.Text(part)...)
		}
		t.broken = t.broken || part == nil
	}
	return nil
}

func (t *tape) more() bool { return len(t.data) > 0 }

// next reads n fields, with nil for NULL. They are valid until the next call.
func (t *tape) next(n int) ([][]byte, error) {
	t.fields = slices.Grow(t.fields[:0], n)[:n]
	fields := t.fields
	for i := range fields {
		length, rest, _ := bytes.Cut(t.data, []byte(":"))
		if string(length) == "-" {
			fields[i], t.data = nil, rest
			continue
		}
		size, err := strconv.Atoi(string(length))
		if err != nil || size < 0 || size > len(rest) {
			return nil, Refuse("the session's character_set_connection garbles the record of its rows; connect with utf8mb4")
		}
		fields[i], t.data = rest[:size], rest[size:]
	}
	return fields, nil
}

func (t *tape) nextNumber() (int, error) {
	fields, err := t.next(1)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(fields[0]))
}

// nextEntry reads a row, and its new key if withKey is set.
func (t *tape) nextEntry(table *catalog.Table, withKey bool) (*entry, error) {
	fields, err := t.next(len(table.Fields))
	if err != nil {
		return nil, err
	}
	e := &entry{table: table}
	if e.before, err = t.s.decoder.Texts(table, fields); err != nil {
		return nil, err
	}
	if e.expected = e.before; withKey {
		if e.expected, err = t.nextKey(table, e.before); err != nil {
			return nil, err
		}
	}
	return e, t.s.charge()
}

// nextKey returns a copy of the record with the next key in it.
func (t *tape) nextKey(table *catalog.Table, record catalog.Record) (catalog.Record, error) {
	fields, err := t.next(len(table.Key))
	record = slices.Clone(record)
	for i := 0; err == nil && i < len(fields); i++ {
		if c := table.Key[i]; fields[i] == nil {
			record[c.Slot] = nil
		} else {
			record[c.Slot], err = t.s.decoder.Text(c, fields[i], record[c.Slot])
		}
	}
	return record, err
}

// carrier picks the column to assign to itself. It should come back unchanged
// under any sql_mode, and leave the server's plan for the write as it was.
func (s *statement) carrier(t *catalog.Table) (*catalog.Column, error) {
	var best *catalog.Column
	bestScore := -1
	for _, c := range t.Columns {
		if c.Generated || c.OnUpdate || s.Verb == parser.Insert && len(s.Assignments) > 0 && sharesBuffer(c) {
			continue
		}
		score := 0
		if (s.Joined || s.conn.Session.AssignsAtOnce) && !s.assigns(c.Name) {
			score += 32
		}
		if c.Kind == image.KindInt || c.Kind == image.KindUint || c.Kind == image.KindDecimal || c.Kind == image.KindString ||
			c.Kind == image.KindBytes || c.Kind == image.KindDouble || c.Kind == image.KindFloat {
			score += 16
		}
		// Assigning NULL blanks the bytes in which a default lay. The server takes
		// that for a change, counts the row and runs its ON UPDATE.
		isKey := slices.Contains(t.Key, c)
		if (!c.Nullable || c.Default == nil) && (!isKey || s.mayAssignKey(t, c)) {
			score += 8
		}
		if !isKey {
			score += 4
		}
		if !indexed(t, c.Name, false) {
			score += 2
		}
		if c.Slot >= 0 && c.Kind != image.KindString && c.Kind != image.KindBytes {
			score++
		}
		if score > bestScore {
			best, bestScore = c, score
		}
	}
	if best == nil {
		return nil, Refuse("every column of %s is generated, set ON UPDATE or a BLOB; choose its rows by a plain condition, or add a column of another kind", t.Name)
	}
	return best, nil
}

// sharesBuffer reports whether assigning the column in an upsert can overwrite
// what VALUES() later reads for it.
func sharesBuffer(c *catalog.Column) bool {
	return c.Kind == image.KindJSON || c.Kind == image.KindGeometry || c.Type == "vector" || strings.HasSuffix(c.Type, "text") || strings.HasSuffix(c.Type, "blob")
}

// mayAssignKey reports whether the server lets a key column be set to itself
// unnoticed. It forbids that in a self-join, and an upsert would report the id.
func (s *statement) mayAssignKey(t *catalog.Table, c *catalog.Column) bool {
	appearances := 0
	for _, ref := range s.Tables {
		if strings.EqualFold(ref.Name.Table, t.Name.Table) {
			appearances++
		}
	}
	return appearances == 1 && (s.Verb == parser.Update || !c.AutoIncrement)
}
