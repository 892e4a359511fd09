package cache

import (
	"encoding/binary"
	"encoding/json"
	"hash/fnv"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep-sql/lockstep/image"
)

// watchFormat is the version of a watch's text and of the tags made from it.
const watchFormat = 1

// watch is a checked Dependency, in the form that processes share. It has one
// tag for all its values, and one for each combination of the values in By.
type watch struct {
	Format int `json:"format"`
	// Schema and Table are lower-case patterns.
	Schema string `json:"schema"`
	Table  string `json:"table"`
	// Columns is empty for all.
	Columns []string   `json:"columns,omitempty"`
	By      []selector `json:"by,omitempty"`

	text, tag string
}

// selector is a column that a loader compares with an argument.
type selector struct {
	Column    string `json:"column"`
	Class     class  `json:"class"`
	Collation string `json:"collation,omitempty"`
}

// class groups the kinds of column whose values are compared alike.
type class string

const (
	integerClass class = "integer"
	textClass    class = "text"
	bytesClass   class = "bytes"
	dateClass    class = "date"
)

var classes = map[image.Kind]class{
	image.KindInt: integerClass, image.KindUint: integerClass, image.KindBit: integerClass,
	image.KindString: textClass, image.KindEnum: textClass,
	image.KindBytes: bytesClass, image.KindDate: dateClass,
}

// seal sets the watch's text and tag.
func (w *watch) seal() {
	w.Format = watchFormat
	text, _ := json.Marshal(w) // strings and numbers always marshal
	w.text, w.tag = string(text), tagOf("watch", string(text))
}

// parseWatch turns a watch that it cannot read, such as a later version's, into
// one that every change affects.
func parseWatch(text string) *watch {
	w := new(watch)
	if json.Unmarshal([]byte(text), w) != nil || w.Format != watchFormat {
		w = &watch{Schema: "*", Table: "*"}
	}
	w.text, w.tag = text, tagOf("watch", text)
	return w
}

// covers ignores letter case, as some servers do. It can only erase too much.
func (w *watch) covers(table *image.Table) bool {
	return matches(w.Schema, table.Schema) && matches(w.Table, table.Name)
}

// literals leaves * as the only wildcard, and lets it match a slash.
var literals = strings.NewReplacer(`\`, "\x01", "?", "\x02", "[", "\x03", "/", "\x04")

func matches(pattern, name string) bool {
	matched, _ := path.Match(literals.Replace(pattern), literals.Replace(strings.ToLower(name)))
	return matched
}

// rowTag takes one operand for each of By, with text already turned into weights.
func (w *watch) rowTag(operands []string) string { return tagOf(w.tag, operands...) }

// tagOf hashes, which bounds a tag's length and keeps values out of it. Two
// things with one tag only erase each other.
func tagOf(kind string, parts ...string) string {
	data := append(make([]byte, 0, 128), kind...)
	for _, part := range parts {
		data = append(binary.AppendUvarint(data, uint64(len(part))), part...)
	}
	hash := fnv.New64a()
	hash.Write(data)
	return strconv.FormatUint(hash.Sum64(), 36)
}

// binding is a watch's view of one version of a table.
type binding struct {
	covered bool
	// columns lists what an update must change to matter. It is nil for anything.
	columns []int
	// by is nil if rows cannot be told apart.
	by []int
	// byKey is set if all of by is in the table's key.
	byKey bool
}

// bind errs towards erasing if the table is no longer as the watch expects.
func (w *watch) bind(table *image.Table) binding {
	b := binding{covered: w.covers(table), byKey: true}
	if !b.covered {
		return b
	}
	for _, s := range w.By {
		i := table.Index(s.Column)
		if i < 0 || classes[table.Columns[i].Kind] != s.Class {
			return binding{covered: true}
		}
		b.by, b.byKey = append(b.by, i), b.byKey && slices.Contains(table.Key, i)
	}
	for _, name := range w.Columns {
		b.columns = append(b.columns, table.Index(name))
	}
	if b.columns == nil || slices.Contains(b.columns, -1) {
		b.columns = nil
	} else {
		b.columns = slices.Concat(b.columns, b.by, table.Key)
	}
	return b
}

func (b binding) affectedBy(c image.Change) bool {
	if !b.covered || b.columns == nil || c.Op() != image.Update {
		return b.covered
	}
	return slices.ContainsFunc(b.columns, func(i int) bool { return !image.Equal(c.Before[i], c.After[i]) })
}

// operands returns nil for a row that is absent or has a NULL, which equals no argument.
func (b binding) operands(row image.Row) []string {
	if row == nil {
		return nil
	}
	operands := make([]string, len(b.by))
	for i, column := range b.by {
		switch value := row[column].(type) {
		case nil:
			return nil
		case []byte:
			operands[i] = string(value)
		default:
			operands[i] = image.Text(value)
		}
	}
	return operands
}
