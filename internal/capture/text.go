package capture

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/parser"
)

// text writes a span of the user's statement, with its arguments.
func (s *statement) text(span parser.Span) {
	params := s.Plan.Params
	i, _ := slices.BinarySearchFunc(params, span.Start, func(p parser.Param, at int) int { return cmp.Compare(p.Offset, at) })
	for ; i < len(params) && params[i].Offset < span.End; i++ {
		s.sql.Write(s.Plan.Text[span.Start:params[i].Offset])
		if span.Start = params[i].Offset + 1; s.inline {
			s.sql.Text = append(s.appendArg(append(s.sql.Text, ' '), s.Args[i].Value), ' ')
		} else {
			s.sql.Write("?").Bind(s.Args[i].Value)
		}
	}
	s.sql.Write(s.Plan.Text[span.Start:max(span.Start, span.End)])
}

// between writes the user's statement from one offset to another.
func (s *statement) between(start, end int) { s.text(parser.Span{Start: start, End: end}) }

// edited writes a span with the edits, in order, that fall inside it.
func (s *statement) edited(span parser.Span, edits []parser.Edit) {
	for _, edit := range edits {
		if edit.Start >= span.Start && edit.End <= span.End && !span.Empty() {
			s.between(span.Start, edit.Start)
			s.sql.Write(edit.Text)
			span.Start = edit.End
		}
	}
	s.text(span)
}

// body is the statement without its RETURNING clause, which endWrite adds.
func (s *statement) body() parser.Span {
	if s.Returning.Empty() {
		return s.All
	}
	return parser.Span{Start: s.All.Start, End: s.Returning.Start}
}

// maxInlineBytes bounds the arguments that are written into the text.
const maxInlineBytes = 512 << 10

// chooseInlining decides whether the arguments travel as literals, which lets
// statements share a packet, or as parameters. They are literals only if every
// one of them means the same either way. Cells holds the columns of an INSERT.
func (s *statement) chooseInlining(t *catalog.Table, cells []*catalog.Column) {
	size := 0
	s.inline = s.conn.Client.Own
	for i := 0; s.inline && i < len(s.Args); i++ {
		param := s.Plan.Params[i]
		column := func() *catalog.Column {
			if param.Cell > 0 && param.Cell <= len(cells) {
				return cells[param.Cell-1]
			} else if t != nil {
				return t.Column(param.Column)
			}
			return nil
		}
		switch v := s.Args[i].Value.(type) {
		case nil, int64, uint64, bool:
			s.inline = !param.Ordinal || s.Interpolates
		case float64:
			// For an integer column, a half rounds to even as a literal and away from zero as a parameter.
			c := column()
			whole := c != nil && (c.Kind == image.KindInt || c.Kind == image.KindUint)
			s.inline = !math.IsNaN(v) && !math.IsInf(v, 0) && (s.Interpolates || !whole || v == math.Trunc(v))
		case time.Time:
			c, year := column(), v.In(s.conn.Client.Location).Year()
			s.inline = (v.IsZero() || year >= 1 && year <= 9999) && (s.Interpolates || c != nil && (isTemporal(c) || c.IsText()))
		case string:
			size, s.inline = size+len(v), s.quotable(v) && s.suits(v, param, column())
		case json.RawMessage:
			size, s.inline = size+len(v), s.quotable(string(v)) && s.suits(string(v), param, column())
		case []byte:
			c := column()
			size += 2 * len(v)
			s.inline = v == nil || s.Interpolates || c != nil && c.Kind == image.KindBytes && !strings.HasPrefix(c.Type, "vector") ||
				size <= maxInlineBytes && s.quotable(string(v)) && s.suits(string(v), param, c)
		default:
			s.inline = false
		}
	}
	s.inline = s.inline && size <= min(maxInlineBytes, s.conn.Session.MaxPacket/4)
}

func isTemporal(c *catalog.Column) bool {
	return c.Kind == image.KindDate || c.Kind == image.KindDateTime || c.Kind == image.KindTimestamp
}

// quotable reports whether appendQuoted keeps text a value. That holds under
// every character set and sql_mode, even if the session's were misjudged: a
// doubled quote is a quote in all of them, and a backslash is let through only
// where no character set could take it for part of another character.
func (s *statement) quotable(text string) bool {
	session := &s.conn.Session
	for i := range len(text) {
		switch c := text[i]; {
		case c >= utf8.RuneSelf && !session.FullUTF8:
			return false
		case c == '\\' && (!session.Dialect.BackslashEscapes() || i > 0 && text[i-1] >= utf8.RuneSelf):
			return false
		}
	}
	return utf8.ValidString(text)
}

// suits reports whether a string means the same as a literal and as a
// parameter. The server gives a parameter the type that its place calls for.
func (s *statement) suits(text string, param parser.Param, c *catalog.Column) bool {
	if s.Interpolates || c == nil {
		return s.Interpolates
	}
	switch c.Kind {
	case image.KindString, image.KindEnum, image.KindSet, image.KindBytes:
		return true
	case image.KindJSON:
		return param.Stored
	case image.KindInt, image.KindUint:
		_, err := strconv.ParseInt(text, 10, 64)
		return err == nil
	case image.KindDecimal:
		return param.Stored && text != "" && strings.Trim(strings.Replace(strings.TrimPrefix(text, "-"), ".", "", 1), "0123456789") == ""
	case image.KindDate, image.KindDateTime, image.KindTimestamp:
		_, isDate := image.Date(text).Time()
		_, isDateTime := image.DateTime(text).Time()
		return isDate || isDateTime && c.Kind != image.KindDate
	default:
		return false
	}
}

func (s *statement) appendArg(sql []byte, value any) []byte {
	client := s.conn.Client
	switch v := value.(type) {
	case bool:
		if v {
			return append(sql, '1')
		}
		return append(sql, '0')
	case float64:
		if s.Interpolates { // as the driver writes it, which MySQL reads as a decimal
			return strconv.AppendFloat(sql, v, 'g', -1, 64)
		}
		return strconv.AppendFloat(sql, v, 'e', -1, 64)
	case time.Time:
		return append(appendTime(append(sql, '\''), v, client.Location, client.TimeTruncate), '\'')
	case string:
		return appendQuoted(sql, v)
	case json.RawMessage:
		if v == nil {
			return append(sql, "NULL"...)
		}
		return appendQuoted(sql, string(v))
	case []byte:
		if v == nil {
			return append(sql, "NULL"...)
		} else if !s.Interpolates && s.quotable(string(v)) {
			return appendQuoted(sql, string(v))
		}
		return append(hex.AppendEncode(append(sql, "_binary x'"...), v), '\'')
	default:
		return image.AppendText(sql, value)
	}
}

func appendQuoted(sql []byte, text string) []byte {
	sql = append(sql, '\'')
	for {
		at := strings.IndexAny(text, `'\`)
		if at < 0 {
			return append(append(sql, text...), '\'')
		}
		sql, text = append(append(sql, text[:at+1]...), text[at]), text[at+1:]
	}
}

// appendTime writes a time as go-sql-driver sends it.
func appendTime(sql []byte, t time.Time, location *time.Location, truncate time.Duration) []byte {
	if t.IsZero() {
		return append(sql, "0000-00-00"...)
	}
	t = t.In(location).Truncate(truncate)
	if hour, minute, second := t.Clock(); hour+minute+second+t.Nanosecond() == 0 {
		return t.AppendFormat(sql, time.DateOnly)
	}
	return t.AppendFormat(sql, "2006-01-02 15:04:05.999999999")
}
