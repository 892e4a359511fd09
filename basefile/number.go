package basefile

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
)

var (
	errNotNumber  = errors.New("is not a plain number such as -1234.5; remove any grouping, unit or decimal comma")
	errRounded    = errors.New("has an exponent that may stand for digits lost to rounding; write every digit")
	errOutOfRange = errors.New("is out of range")
)

// number is a decimal without the zeros that do not count.
type number struct {
	negative        bool
	whole, fraction []byte
}

func parseNumber(cell []byte) (n number, ok bool) {
	cell, n.negative = bytes.CutPrefix(cell, []byte("-"))
	if !n.negative {
		cell = bytes.TrimPrefix(cell, []byte("+"))
	}
	whole, fraction, _ := bytes.Cut(cell, []byte("."))
	n.whole, n.fraction = bytes.TrimLeft(whole, "0"), bytes.TrimRight(fraction, "0")
	n.negative = n.negative && len(n.whole)+len(n.fraction) > 0
	return n, len(whole)+len(fraction) > 0 && allDigits(whole) && allDigits(fraction)
}

// parseExact also takes an exponent, unless that adds zeros: a spreadsheet shows 123456789012 as 1.23457E+11.
func parseExact(cell []byte) (number, error) {
	if n, ok := parseNumber(cell); ok {
		return n, nil
	}
	mantissa, exponentText, _ := bytes.Cut(bytes.ToLower(cell), []byte("e"))
	n, ok := parseNumber(mantissa)
	exponent, err := strconv.ParseInt(string(exponentText), 10, 8)
	if !ok || err != nil {
		return n, errNotNumber
	}
	whole, fraction, _ := bytes.Cut(bytes.TrimLeft(mantissa, "+-"), []byte("."))
	if int(exponent) > len(fraction) {
		return n, errRounded
	}
	digits := slices.Concat(bytes.Repeat([]byte("0"), max(0, -int(exponent))), whole, fraction)
	point := len(digits) - len(fraction) + int(exponent)
	n.whole, n.fraction = bytes.TrimLeft(digits[:point], "0"), bytes.TrimRight(digits[point:], "0")
	return n, nil
}

func allDigits(text []byte) bool {
	for _, b := range text {
		if b < '0' || b > '9' {
			return false
		}
	}
	return true
}

func (n number) appendTo(sql []byte) []byte {
	if n.negative {
		sql = append(sql, '-')
	}
	if sql = append(sql, n.whole...); len(n.whole) == 0 {
		sql = append(sql, '0')
	}
	if len(n.fraction) > 0 {
		sql = append(append(sql, '.'), n.fraction...)
	}
	return sql
}

// appendWhole appends a whole number that fits in so many bits.
func appendWhole(sql, cell []byte, width int, unsigned bool) ([]byte, error) {
	n, err := parseExact(cell)
	if err != nil {
		return nil, err
	}
	if len(n.fraction) > 0 {
		return nil, errors.New("has a fraction")
	}
	start := len(sql)
	sql = n.appendTo(sql)
	if unsigned {
		_, err = strconv.ParseUint(string(sql[start:]), 10, width)
	} else {
		_, err = strconv.ParseInt(string(sql[start:]), 10, width)
	}
	if err != nil {
		return nil, errOutOfRange
	}
	return sql, nil
}

func (t *columnType) appendInteger(sql, cell []byte) ([]byte, error) {
	if isBoolean := t.bits == 8 && t.size == 1; isBoolean {
		for value, word := range []string{"false", "true"} {
			if bytes.EqualFold(cell, []byte(word)) {
				return strconv.AppendInt(sql, int64(value), 10), nil
			}
		}
	}
	return appendWhole(sql, cell, t.bits, t.unsigned)
}

func (t *columnType) appendDecimal(sql, cell []byte) ([]byte, error) {
	n, err := parseExact(cell)
	switch {
	case err != nil:
		return nil, err
	case len(n.fraction) > t.scale:
		return nil, fmt.Errorf("has %d digits after the point", len(n.fraction))
	case len(n.whole) > t.size-t.scale || n.negative && t.unsigned:
		return nil, errOutOfRange
	}
	return n.appendTo(sql), nil
}

func (t *columnType) appendFloat(sql, cell []byte) ([]byte, error) {
	if t.size > 0 { // FLOAT(M,D) rounds to D places.
		return t.appendDecimal(sql, cell)
	}
	mantissa := cell
	if e := bytes.IndexAny(cell, "eE"); e >= 0 {
		mantissa = cell[:e]
	}
	n, ok := parseNumber(mantissa)
	value, err := strconv.ParseFloat(string(cell), t.bits)
	if !ok || errors.Is(err, strconv.ErrSyntax) {
		return nil, errNotNumber
	}
	if underflows := value == 0 && len(n.whole)+len(n.fraction) > 0; err != nil || underflows || n.negative && t.unsigned {
		return nil, errOutOfRange
	}
	return strconv.AppendFloat(sql, value, 'e', -1, 64), nil
}

// rawBits reads a BIT value as the mysql client prints it: big-endian bytes.
func (t *columnType) rawBits(cell []byte) (value uint64, ok bool) {
	if len(cell) != (t.size+7)/8 {
		return 0, false
	}
	for _, b := range cell {
		value = value<<8 | uint64(b)
	}
	return value, bits.Len64(value) <= t.size
}

func (t *columnType) appendBits(sql, cell []byte, fromClient bool) ([]byte, error) {
	if digitCouldBeRaw := t.size >= bits.Len('0'); fromClient && digitCouldBeRaw {
		return nil, errors.New("is not raw bytes, as the mysql client prints them; to write numbers, give the type in the header")
	}
	return appendWhole(sql, cell, t.size, true)
}
