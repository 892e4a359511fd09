// Package image describes what a write did: tables, rows, values, keys and
// changes. It depends on the standard library alone.
//
// Each column type has one Go type, whatever the protocol, character set or
// session time zone. NULL is nil.
//
//	TINYINT … BIGINT, YEAR              int64
//	the same UNSIGNED, BIT              uint64
//	FLOAT                               float32
//	DOUBLE                              float64
//	DECIMAL                             Decimal
//	CHAR, VARCHAR, TEXT, ENUM, SET      string, in UTF-8
//	BINARY, VARBINARY, BLOB, VECTOR     []byte
//	geometry                            []byte: a little-endian SRID, then WKB
//	JSON                                JSON
//	DATE, DATETIME, TIME                Date, DateTime, Time
//	TIMESTAMP                           time.Time in UTC; the zero timestamp is the zero Time
//
// Tables and rows are shared between plugins and goroutines. Keep them as long
// as you like, and never modify them.
package image
