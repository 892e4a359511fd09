package basefile

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"time"
)

var (
	errNotDate = errors.New("is not a date such as 2024-01-31 or 2024-01-31 15:30:00, with the year first and no time zone")
	errNotTime = errors.New("is not a time such as 15:30:00")
)

// fieldScanner reads a date or a time from left to right and remembers any mismatch.
type fieldScanner struct {
	rest   []byte
	failed bool
}

func (s *fieldScanner) digits(fewest, most int) (value int) {
	n := 0
	for ; n < min(most, len(s.rest)) && allDigits(s.rest[n:n+1]); n++ {
		value = value*10 + int(s.rest[n]-'0')
	}
	s.rest, s.failed = s.rest[n:], s.failed || n < fewest
	return value
}

func (s *fieldScanner) skip(anyOf string) bool {
	for i := range len(anyOf) {
		if len(s.rest) > 0 && s.rest[0] == anyOf[i] {
			s.rest = s.rest[1:]
			return true
		}
	}
	return false
}

// field reads two digits, or in a punctuated value a mark and one or two.
func (s *fieldScanner) field(marks string, compact bool) int {
	if compact {
		return s.digits(2, 2)
	}
	s.failed = !s.skip(marks) || s.failed
	return s.digits(1, 2)
}

type clock struct {
	hour, minute, second int
	fraction             []byte
}

// clock reads the rest of the value.
func (s *fieldScanner) clock(hourDigits int, compact bool) clock {
	c := clock{hour: s.digits(1, hourDigits)}
	c.minute = s.field(":", compact)
	if len(s.rest) > 0 {
		c.second = s.field(":", compact)
	}
	if s.skip(".") && allDigits(s.rest) {
		c.fraction, s.rest = bytes.TrimRight(s.rest, "0"), nil
	}
	s.failed = s.failed || len(s.rest) > 0 || c.minute > 59 || c.second > 59
	return c
}

func (t *columnType) appendDate(sql, cell []byte) ([]byte, error) {
	s := fieldScanner{rest: cell}
	compact := (len(cell) == len("20240131") || len(cell) == len("20240131153000")) && allDigits(cell)
	year, month, day := s.digits(4, 4), s.field("-/.", compact), s.field("-/.", compact)
	var c clock
	if len(s.rest) > 0 {
		s.failed = !compact && !s.skip(" T") || s.failed
		c = s.clock(2, compact)
	}
	if s.failed {
		return nil, errNotDate
	}
	// Whether a zero month or day is allowed is the server's choice.
	if month > 12 || c.hour > 23 || day > 28 && day > time.Date(year, time.Month(month)+1, 0, 0, 0, 0, 0, time.UTC).Day() {
		return nil, errors.New("is not in the calendar")
	}
	sql = appendPair(appendPair(append(sql, '\''), year/100), year%100)
	sql = appendPair(append(appendPair(append(sql, '-'), month), '-'), day)
	if t.kind == kindDateTime {
		return t.appendClock(append(sql, ' '), c)
	}
	if c.hour+c.minute+c.second+len(c.fraction) > 0 {
		return nil, errors.New("has a time of day")
	}
	return append(sql, '\''), nil
}

func (t *columnType) appendTime(sql, cell []byte) ([]byte, error) {
	s := fieldScanner{rest: cell}
	if sql = append(sql, '\''); s.skip("-") {
		sql = append(sql, '-')
	}
	c := s.clock(3, false)
	if s.failed {
		return nil, errNotTime
	}
	if c.hour > 838 {
		return nil, errOutOfRange
	}
	return t.appendClock(sql, c)
}

// appendClock ends a literal.
func (t *columnType) appendClock(sql []byte, c clock) ([]byte, error) {
	if len(c.fraction) > t.scale {
		return nil, fmt.Errorf("has %d digits after the seconds", len(c.fraction))
	}
	sql = appendPair(append(appendPair(append(appendPair(sql, c.hour), ':'), c.minute), ':'), c.second)
	if len(c.fraction) > 0 {
		sql = append(append(sql, '.'), c.fraction...)
	}
	return append(sql, '\''), nil
}

func appendPair(sql []byte, value int) []byte {
	if value < 10 {
		sql = append(sql, '0')
	}
	return strconv.AppendInt(sql, int64(value), 10)
}

func appendYear(sql, cell []byte) ([]byte, error) {
	s := fieldScanner{rest: cell}
	year := s.digits(4, 4)
	if s.failed || len(s.rest) > 0 || year != 0 && (year < 1901 || year > 2155) {
		return nil, errors.New("is not a year from 1901 to 2155")
	}
	return strconv.AppendInt(sql, int64(year), 10), nil
}
