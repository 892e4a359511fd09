package parser

import "strings"

// phrase is a run of tokens, from lo up to hi. Its methods take indexes into
// the whole statement, and treat those outside the run as no token.
type phrase struct {
	*lexer
	lo, hi int
}

// lex returns all of text as one phrase.
func lex(text string, dialect Dialect) phrase {
	l := &lexer{text: text, dialect: dialect}
	for l.statement() {
		continue
	}
	return phrase{l, 0, len(l.tokens)}
}

func (p phrase) empty() bool { return p.lo >= p.hi }

func (p phrase) cut(lo, hi int) phrase {
	lo = min(lo, p.hi)
	return phrase{p.lexer, lo, max(lo, min(hi, p.hi))}
}

func (p phrase) from(lo int) phrase { return p.cut(lo, p.hi) }

// inside returns what the parenthesis at i encloses.
func (p phrase) inside(i int) phrase { return p.cut(i+1, int(p.tokens[i].pair)) }

func (p phrase) span() Span {
	if p.empty() {
		return Span{}
	}
	return Span{int(p.tokens[p.lo].start), int(p.tokens[p.hi-1].end)}
}

func (p phrase) kind(i int) tokenKind {
	if i < p.lo || i >= p.hi {
		return noToken
	}
	return p.tokens[i].kind
}

func (p phrase) raw(i int) string {
	if p.kind(i) == noToken {
		return ""
	}
	return p.text[p.tokens[i].start:p.tokens[i].end]
}

// is reports whether token i is one of the keywords.
func (p phrase) is(i int, keywords ...string) bool {
	if p.kind(i) != wordToken {
		return false
	}
	word := p.raw(i)
	for _, keyword := range keywords {
		if len(word) == len(keyword) && strings.EqualFold(word, keyword) {
			return true
		}
	}
	return false
}

// reads reports whether the keywords stand in a row from i.
func (p phrase) reads(i int, keywords ...string) bool {
	for n, keyword := range keywords {
		if !p.is(i+n, keyword) {
			return false
		}
	}
	return true
}

// past returns the first index from i that is none of the keywords.
func (p phrase) past(i int, keywords ...string) int {
	for p.is(i, keywords...) {
		i++
	}
	return i
}

func (p phrase) symbol(i int, c byte) bool {
	return p.kind(i) == symbolToken && p.text[p.tokens[i].start] == c && p.tokens[i].end-p.tokens[i].start == 1
}

// assigns reports whether token i is = or :=.
func (p phrase) assigns(i int) bool { return p.symbol(i, '=') || p.raw(i) == ":=" }

// next steps over token i, or over the whole group that it opens.
func (p phrase) next(i int) int {
	if p.symbol(i, '(') {
		return int(p.tokens[i].pair) + 1
	}
	return i + 1
}

// find returns the first of the keywords outside parentheses, or hi.
func (p phrase) find(keywords ...string) int {
	for i := p.lo; i < p.hi; i = p.next(i) {
		if p.is(i, keywords...) {
			return i
		}
	}
	return p.hi
}

// findRow returns where the keywords first stand in a row outside parentheses, or hi.
func (p phrase) findRow(keywords ...string) int {
	for i := p.lo; i < p.hi; i = p.next(i) {
		if p.reads(i, keywords...) {
			return i
		}
	}
	return p.hi
}

func (p phrase) has(keywords ...string) bool { return p.find(keywords...) < p.hi }

// items yields the parts of a list that commas divide.
func (p phrase) items(yield func(phrase) bool) {
	if p.empty() {
		return
	}
	lo := p.lo
	for i := lo; i < p.hi; i = p.next(i) {
		if p.symbol(i, ',') {
			if !yield(p.cut(lo, i)) {
				return
			}
			lo = i + 1
		}
	}
	yield(p.from(lo))
}

// bare strips the parentheses that enclose all of an expression.
func (p phrase) bare() phrase {
	for p.symbol(p.lo, '(') && p.next(p.lo) == p.hi && !p.is(p.lo+1, "SELECT", "WITH", "TABLE", "VALUES") {
		p = p.inside(p.lo)
	}
	return p
}

// opensQuery reports whether token i is a parenthesis around a query.
func (p phrase) opensQuery(i int) bool {
	if !p.symbol(i, '(') {
		return false
	}
	if p.symbol(i+1, '(') {
		after := p.next(i + 1)
		return (p.symbol(after, ')') || p.is(after, "UNION", "EXCEPT", "INTERSECT", "ORDER", "LIMIT")) && p.opensQuery(i+1)
	}
	return p.is(i+1, "SELECT", "WITH", "TABLE") || p.is(i+1, "VALUES") && (p.is(i+2, "ROW") || p.dialect.MariaDB)
}

func (p phrase) isIdentifier(i int) bool { return p.kind(i) == wordToken || p.kind(i) == nameToken }

// value returns an identifier or a string without its quotes and escapes.
func (p phrase) value(i int) string {
	raw := p.raw(i)
	if len(raw) < 2 || !strings.Contains("'\"`[", raw[:1]) {
		return raw
	}
	closer, body := raw[len(raw)-1], raw[1:len(raw)-1]
	escapes := p.kind(i) == textToken && !p.dialect.noBackslashEscapes
	if strings.IndexByte(body, closer) < 0 && !strings.Contains(body, `\`) {
		return body
	}
	out := make([]byte, 0, len(body))
	for at := 0; at < len(body); at++ {
		switch c := body[at]; {
		case p.dialect.width(body, at) == 2:
			out = append(out, c, body[at+1])
			at++
		case c == '\\' && escapes && at+1 < len(body):
			at++
			if n := strings.IndexByte("0bnrtZ", body[at]); n >= 0 {
				out = append(out, "\x00\b\n\r\t\x1a"[n])
			} else if body[at] == '%' || body[at] == '_' {
				out = append(out, c, body[at])
			} else {
				out = append(out, body[at])
			}
		case c == closer:
			out = append(out, c)
			at++
		default:
			out = append(out, c)
		}
	}
	return string(out)
}

// name reads "table" or "schema.table" at i, and returns the index after it.
func (p phrase) name(i int) (Name, int) {
	switch {
	case p.symbol(i, '.') && p.isIdentifier(i+1):
		return Name{Table: p.value(i + 1)}, i + 2
	case !p.isIdentifier(i):
		return Name{}, i
	case p.symbol(i+1, '.') && p.isIdentifier(i+2):
		return Name{p.value(i), p.value(i + 2)}, i + 3
	}
	return Name{Table: p.value(i)}, i + 1
}

// column reads a column with up to two qualifiers, and returns the index after it.
func (p phrase) column(i int) (Column, int) {
	if !p.isIdentifier(i) {
		return Column{}, i
	}
	c, end := Column{Name: p.value(i)}, i+1
	for parts := 1; parts < 3 && p.symbol(end, '.') && p.isIdentifier(end+1); parts++ {
		c.Of = Name{c.Of.Table, c.Name}
		c.Name = p.value(end + 1)
		end += 2
	}
	c.Span = p.cut(i, end).span()
	return c, end
}

// wordSet is a set of upper-case words.
type wordSet map[string]bool

func words(list string) wordSet {
	set := wordSet{}
	for word := range strings.FieldsSeq(list) {
		set[word] = true
	}
	return set
}

// in reports whether token i is a bare word of the set.
func (p phrase) in(i int, set wordSet) bool {
	var upper [32]byte
	word := p.raw(i)
	if p.kind(i) != wordToken || len(word) > len(upper) {
		return false
	}
	for n := range len(word) {
		if upper[n] = word[n]; word[n] >= 'a' && word[n] <= 'z' {
			upper[n] -= 'a' - 'A'
		}
	}
	return set[string(upper[:len(word)])]
}
