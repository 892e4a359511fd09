package catalog

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep-sql/lockstep/image"
)

// Decoder turns what Column.Exact selects into the values of package image.
// Capture, repair, backfill and verify all read rows through it. The records of
// one Decoder share slabs of memory.
type Decoder struct {
	// Bytes estimates the memory that the decoded records take.
	Bytes int64

	text    strings.Builder
	values  []any
	records int
}

const (
	maxTextSlab    = 32 << 10
	maxSlabRecords = 128
	valueOverhead  = 32 // an interface, and what it points to
)

// Decode copies a row of the SelectList or of QualifiedList out of the driver's
// buffer. Values that equal those of like, which may be nil, are shared with it.
func Decode[V any](d *Decoder, t *Table, raw []V, like Record) (_ Record, err error) {
	var pack []byte
	packs := len(raw) != len(t.Fields)
	if packs && len(raw) != t.width {
		return nil, fmt.Errorf("lockstep: a row of %s has %d values instead of %d", t.Name, len(raw), t.width)
	} else if packs {
		pack, raw = textOf(any(raw[0])), raw[1:]
	}
	record := d.newRecord(t)
	for i, f := range t.Fields {
		if !packs || f.packing == apart {
			record[i], err = d.Value(f.Column, any(raw[0]), like.at(i))
			raw = raw[1:]
		} else if text, rest, ok := f.packing.unpack(pack); !ok || text == nil && !f.Nullable {
			err = malformed(f.Column)
		} else if pack = rest; text != nil {
			record[i], err = d.Text(f.Column, text, like.at(i))
		}
		if err != nil {
			return nil, fmt.Errorf("lockstep: table %s: %w", t.Name, err)
		}
	}
	return record, nil
}

// Texts is Decode for one text, or nil for NULL, for each field.
func (d *Decoder) Texts(t *Table, texts [][]byte) (_ Record, err error) {
	record := d.newRecord(t)
	for i, f := range t.Fields {
		if texts[i] == nil {
			continue
		} else if record[i], err = d.Text(f.Column, texts[i], nil); err != nil {
			return nil, fmt.Errorf("lockstep: table %s: %w", t.Name, err)
		}
	}
	return record, nil
}

func (r Record) at(i int) any {
	if r == nil {
		return nil
	}
	return r[i]
}

func (d *Decoder) newRecord(t *Table) Record {
	n := len(t.Fields)
	if len(d.values) < n {
		d.values = make([]any, n*min(max(d.records, 2), maxSlabRecords))
	}
	record := d.values[:n:n]
	d.values = d.values[n:]
	d.records++
	d.Bytes += int64(n) * valueOverhead
	return record
}

// Value decodes one value from the driver. If it equals known, known is returned.
func (d *Decoder) Value(c *Column, raw, known any) (any, error) {
	switch raw.(type) {
	case nil:
		return nil, nil
	case int64:
		if c.Kind == image.KindInt || c.Kind == image.KindYear {
			return raw, nil
		}
	case float64:
		if c.Kind == image.KindDouble {
			return raw, nil
		}
	}
	return d.Text(c, textOf(raw), known)
}

// Text is Value for the text of a value that is not NULL.
func (d *Decoder) Text(c *Column, text []byte, known any) (any, error) {
	if string(text) == overflow && c.large() && c.Kind != image.KindBytes {
		return nil, fmt.Errorf("a value of column %s is larger than the server's max_allowed_packet; raise it, or exclude the column", c.Name)
	}
	value, err := d.parse(c.Kind, text, known)
	if err != nil {
		return nil, malformed(c)
	}
	return value, nil
}

// malformed stands in for the parsers' own errors, which quote the value.
func malformed(c *Column) error {
	return fmt.Errorf("the server's value for column %s is not a %s", c.Name, c.Kind)
}

func (d *Decoder) parse(kind image.Kind, text []byte, known any) (any, error) {
	switch kind {
	case image.KindInt, image.KindYear:
		n, err := strconv.ParseInt(string(text), 10, 64)
		return boxed(n, known), err
	case image.KindUint, image.KindBit:
		n, err := strconv.ParseUint(string(text), 10, 64)
		return boxed(n, known), err
	case image.KindDouble:
		f, err := strconv.ParseFloat(string(text), 64)
		return boxed(f, known), err
	case image.KindFloat:
		f, err := strconv.ParseFloat(string(text), 64)
		return boxed(float32(f), known), err
	case image.KindTimestamp:
		t, err := epoch(text)
		return boxed(t, known), err
	case image.KindBytes, image.KindGeometry:
		if b, ok := known.([]byte); ok && bytes.Equal(b, text) {
			return known, nil
		}
		d.Bytes += int64(len(text))
		return append([]byte{}, text...), nil
	case image.KindDecimal:
		return keep[image.Decimal](d, text, known), nil
	case image.KindJSON:
		return keep[image.JSON](d, text, known), nil
	case image.KindDate:
		return keep[image.Date](d, text, known), nil
	case image.KindDateTime:
		return keep[image.DateTime](d, text, known), nil
	case image.KindTime:
		return keep[image.Time](d, text, known), nil
	default:
		return keep[string](d, text, known), nil
	}
}

func boxed[T comparable](value T, known any) any {
	if same, ok := known.(T); ok && same == value {
		return known
	}
	return value
}

func keep[T ~string](d *Decoder, text []byte, known any) any {
	if same, ok := known.(T); ok && string(same) == string(text) {
		return known
	}
	d.Bytes += int64(len(text))
	if d.text.Cap()-d.text.Len() < len(text) {
		size := min(max(4*d.text.Cap(), 128), maxTextSlab)
		d.text = strings.Builder{}
		d.text.Grow(max(size, len(text)))
	}
	d.text.Write(text)
	return T(d.text.String()[d.text.Len()-len(text):])
}

func textOf(raw any) []byte {
	switch v := raw.(type) {
	case []byte:
		return v
	case string:
		return []byte(v)
	default:
		return image.AppendText(nil, raw)
	}
}

// epoch reads seconds with an optional fraction. Zero is MySQL's zero timestamp.
func epoch(text []byte) (time.Time, error) {
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	seconds, err := strconv.ParseInt(string(whole), 10, 64)
	var nanos int64
	for i := range 9 {
		if nanos *= 10; i < len(fraction) {
			nanos += int64(fraction[i] - '0')
		}
	}
	if err != nil || seconds == 0 && nanos == 0 {
		return time.Time{}, err
	}
	return time.Unix(seconds, nanos).UTC(), nil
}
