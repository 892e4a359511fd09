package basefile

import (
	"errors"
	"fmt"
	"io"
)

const (
	batchRows  = 1000
	batchBytes = 512 << 10
)

// tuple is a row as comma-separated literals.
type tuple struct {
	line      int
	sql       []byte
	keyLength int
}

// batcher turns rows into tuples, reusing its memory for each batch.
type batcher struct {
	*mapping
	reader   *Reader
	maxBytes int // of one tuple
	text     []byte
	tuples   []tuple
}

func newBatcher(m *mapping, reader *Reader, maxPacket int) *batcher {
	return &batcher{mapping: m, reader: reader, maxBytes: maxPacket - 2*len(m.upsertSQL(nil, nil)) - batchRows}
}

// next returns up to limit rows, and none at the end of the file.
func (b *batcher) next(limit int) ([]tuple, error) {
	b.text, b.tuples = b.text[:0], b.tuples[:0]
	for len(b.tuples) < limit && len(b.text) < min(batchBytes, b.maxBytes/8) {
		row, err := b.reader.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if b.isPadding(row) {
			continue
		}
		if err := b.add(row); err != nil {
			return nil, err
		}
	}
	return b.tuples, nil
}

func (b *batcher) add(row Row) (err error) {
	start, t := len(b.text), tuple{line: row.Line}
	for i, cell := range row.Cells {
		if b.targets[i].generated {
			continue
		}
		if i > 0 {
			b.text = append(b.text, ',')
		}
		if b.text, err = b.targets[i].appendLiteral(b.text, cell, b.fromClient); err != nil {
			return b.errorAt(row.Line, i, err)
		}
		if i < b.KeyCount {
			t.keyLength = len(b.text) - start
		}
	}
	if len(b.text) > b.maxBytes {
		return b.errorAt(row.Line, wholeLine, fmt.Errorf("the row takes %d bytes as SQL; raise the server's max_allowed_packet", len(b.text)-start))
	}
	t.sql = b.text[start:]
	b.tuples = append(b.tuples, t)
	return nil
}
