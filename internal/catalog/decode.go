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
	maxTextSlab   = 32 << 10
	maxSlabRecord = 128
	valueOverhead = 32 // an interface, and what it points to
)

// Decode copies a row out of the driver's buffer. Values that equal those of
// like, which may be nil, are shared with it.
func Decode[V any](d *Decoder, t *Table, raw []V, like Record) (Record, error) {
	n := len(t.Fields)
	if len(raw) != n {
		return nil, fmt.Errorf("lockstep: a row of %s has %d values instead of %d", t.Name, len(raw), n)
	}
	if len(d.values) < n {
		d.values = make([]any, n*min(max(d.records, 1), maxSlabRecord))
	}
	record := Record(d.values[:n:n])
	d.values = d.values[n:]
	d.records++
	d.Bytes += int64(n) * valueOverhead
	for i, f := range t.Fields {
		var known any
		if like != nil {
			known = like[i]
		}
		var err error
		if record[i], err = d.Value(f.Column, any(raw[i]), known); err != nil {
			return nil, fmt.Errorf("lockstep: table %s: %w", t.Name, err)
		}
	}
	return record, nil
}

// Value decodes one value of a column. If it equals known, known is returned.
func (d *Decoder) Value(c *Column, raw, known any) (any, error) {
	if raw == nil {
		return nil, nil
	}
	value, err := d.value(c.Kind, raw, known)
	if text, _ := raw.([]byte); c.large() && c.Kind != image.KindBytes && string(text) == overflow {
		return nil, fmt.Errorf("a value of column %s is larger than the server's max_allowed_packet; raise it, or exclude the column", c.Name)
	} else if err != nil {
		return nil, fmt.Errorf("the server's value for column %s is not a %s", c.Name, c.Kind) // err would quote it
	}
	return value, nil
}

func (d *Decoder) value(kind image.Kind, raw, known any) (any, error) {
	switch kind {
	case image.KindInt, image.KindYear:
		if _, ok := raw.(int64); ok {
			return raw, nil
		}
		n, err := strconv.ParseInt(string(textOf(raw)), 10, 64)
		return boxed(n, known), err
	case image.KindUint, image.KindBit:
		if n, ok := raw.(int64); ok {
			return boxed(uint64(n), known), nil
		}
		n, err := strconv.ParseUint(string(textOf(raw)), 10, 64)
		return boxed(n, known), err
	case image.KindDouble:
		if _, ok := raw.(float64); ok {
			return raw, nil
		}
		return strconv.ParseFloat(string(textOf(raw)), 64)
	case image.KindFloat:
		f, err := d.value(image.KindDouble, raw, nil)
		return boxed(float32(f.(float64)), known), err
	case image.KindTimestamp:
		t, err := epoch(textOf(raw))
		return boxed(t, known), err
	case image.KindBytes, image.KindGeometry:
		if b, ok := known.([]byte); ok && bytes.Equal(b, textOf(raw)) {
			return known, nil
		}
		b := append([]byte{}, textOf(raw)...)
		d.Bytes += int64(len(b))
		return b, nil
	case image.KindDecimal:
		return keep[image.Decimal](d, raw, known), nil
	case image.KindJSON:
		return keep[image.JSON](d, raw, known), nil
	case image.KindDate:
		return keep[image.Date](d, raw, known), nil
	case image.KindDateTime:
		return keep[image.DateTime](d, raw, known), nil
	case image.KindTime:
		return keep[image.Time](d, raw, known), nil
	default:
		return keep[string](d, raw, known), nil
	}
}

func boxed[T comparable](value T, known any) any {
	if same, ok := known.(T); ok && same == value {
		return known
	}
	return value
}

func keep[T ~string](d *Decoder, raw, known any) any {
	text := textOf(raw)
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
