package box

import (
	"fmt"
	"math"
	"reflect"
	"slices"
)

// How memtx lays out data, with the default slab_alloc_factor.
const (
	tupleHeader     = 14
	fieldOffsetSize = 4 // for each indexed field that cannot be reached from the start
	smallestChunk   = 16
	chunkStep       = 8
	slabAllocFactor = 1.05
	// A tree holds a pointer and a hint for each tuple. Its blocks are full when
	// keys arrive in order, and two-thirds full at worst.
	treeEntryDense  = 17.5
	treeEntrySparse = 26
	indexExtent     = 16 << 10
	extentsAtLeast  = 3
)

// Memory is a range of sizes in bytes.
type Memory struct{ Min, Max int64 }

// Estimate returns the memory that so many records and their indexes take, over
// all shards. Min has every field at its least size, and Max at its greatest.
//
// A field's size tag counts the bytes of the value: the length of a text, the
// bytes that an integer's magnitude needs, the MessagePack of an array or a map.
// Numbers, booleans and times need no tag.
func (m *Model[T]) Estimate(records int64) (Memory, error) {
	if records < 0 {
		return Memory{}, fmt.Errorf("box: %s: the number of records is negative", m.layout)
	}
	fixed := tupleHeader + fieldOffsetSize*m.offsetCount() + arrayHeader(m.width()) + m.width() - len(m.fields)
	least, most := fixed, fixed
	for _, f := range m.fields {
		size, known := f.packedSize()
		if !known {
			return Memory{}, fmt.Errorf(`box: %s: field %s needs a tag such as size:"4..32"`, m.layout, f.name)
		}
		least, most = least+size.min, most+size.max
	}
	total := func(chunk, treeEntry float64) int64 {
		tree := max(treeEntry*float64(records), extentsAtLeast*indexExtent*float64(min(records, 1)))
		if bytes := chunk*float64(records) + tree*float64(len(m.indexes)); bytes < math.MaxInt64 {
			return int64(bytes)
		}
		return math.MaxInt64
	}
	// Small chunks come in steps of 8 bytes, and larger ones grow by the factor.
	return Memory{
		Min: total(chunkFor(least), treeEntryDense),
		Max: total(max(chunkFor(most), float64(most)*slabAllocFactor), treeEntrySparse),
	}, nil
}

func chunkFor(size int) float64 {
	return float64(max(smallestChunk, (size+chunkStep-1)/chunkStep*chunkStep))
}

// offsetCount leaves out the indexes that are a tuple's leading fields in order.
func (l *layout) offsetCount() int {
	offsets := map[*field]bool{}
	for _, index := range l.indexes {
		leading := len(index.fields) <= len(l.fields) && slices.Equal(index.fields, l.fields[:len(index.fields)])
		for i, f := range index.fields {
			if f.position > 0 && (!leading || f.position != i) {
				offsets[f] = true
			}
		}
	}
	return len(offsets)
}

func arrayHeader(length int) int {
	if length < 16 {
		return 1
	}
	return 3
}

// packedSize returns the bytes of MessagePack that the field takes.
func (f *field) packedSize() (size sizeRange, known bool) {
	switch zero := reflect.Zero(f.storedType); {
	case zero.Kind() == reflect.Bool:
		size = sizeRange{1, 1}
	case zero.CanFloat():
		size = sizeRange{9, 9}
	case f.storedType == timeType:
		size = sizeRange{1 + len(timeLayout), 1 + len(timeLayout)}
	case f.size == nil && (zero.CanInt() || zero.CanUint()):
		size = sizeRange{1, 1 + int(f.storedType.Size())}
	case f.size == nil:
		return sizeRange{}, false
	case zero.CanInt() || zero.CanUint():
		size = sizeRange{packedInteger(f.size.min), max(2, packedInteger(f.size.max))}
	case f.boxType == typeArray || f.boxType == typeMap:
		size = *f.size
	default:
		size = sizeRange{f.packedText(f.size.min), f.packedText(f.size.max)}
	}
	if f.nullable {
		size.min = 1
	}
	return size, true
}

// packedInteger returns the least MessagePack for a magnitude of so many bytes.
func packedInteger(bytes int) int { return [...]int{1, 1, 3, 5, 5, 9}[min(bytes, 5)] }

func (f *field) packedText(length int) int {
	switch {
	case length < 32 && f.boxType == typeString:
		return 1 + length
	case length <= math.MaxUint8:
		return 2 + length
	case length <= math.MaxUint16:
		return 3 + length
	}
	return 5 + length
}
