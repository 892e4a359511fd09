package parser

import (
	"strconv"
	"strings"
)

type tokenKind uint8

const (
	noToken   tokenKind = iota
	wordToken           // a keyword or a bare identifier
	nameToken           // an identifier that cannot be a keyword: quoted, or beside a dot
	textToken           // a string
	numberToken
	paramToken
	userToken   // @name
	systemToken // @@name
	symbolToken // one byte of punctuation, or :=
)

type token struct {
	start, end int32
	// pair is the index of the matching parenthesis. For a placeholder it is
	// its position among the placeholders.
	pair int32
	kind tokenKind
}

// lexer divides text as the server does, and drops comments.
type lexer struct {
	text    string
	dialect Dialect
	tokens  []token
	at      int

	open       []int32
	params     int
	executable bool   // inside /*! … */
	markers    []Span // the delimiters of executable comments that run
	hint       Span   // the first /*+ … */
	malformed  bool   // a quote, comment or parenthesis is unbalanced
}

// statement reads up to and including the next semicolon, and reports whether
// there was one.
func (l *lexer) statement() bool {
	for l.skipSpace() {
		start := l.at
		t := token{kind: l.scan(), start: int32(start), end: int32(l.at)}
		index := int32(len(l.tokens))
		switch c := l.text[start]; {
		case t.kind == paramToken:
			t.pair = int32(l.params)
			l.params++
		case t.kind != symbolToken:
		case c == '(':
			t.pair = index
			l.open = append(l.open, index)
		case c == ')' && len(l.open) == 0:
			t.pair, l.malformed = index, true
		case c == ')':
			t.pair = l.open[len(l.open)-1]
			l.tokens[t.pair].pair = index
			l.open = l.open[:len(l.open)-1]
		case c == ';':
			l.malformed = l.malformed || len(l.open) > 0
			l.open = l.open[:0]
			l.tokens = append(l.tokens, t)
			return true
		}
		l.tokens = append(l.tokens, t)
	}
	l.malformed = l.malformed || len(l.open) > 0 || l.executable
	return false
}

func (l *lexer) peek(ahead int) byte {
	if l.at+ahead < len(l.text) {
		return l.text[l.at+ahead]
	}
	return 0
}

// skipSpace moves to the next token, and reports whether there is one.
func (l *lexer) skipSpace() bool {
	for l.at < len(l.text) {
		switch c := l.text[l.at]; {
		case c == ' ' || c >= '\t' && c <= '\r':
			l.at++
		case c == '#' || c == '-' && l.peek(1) == '-' && (l.peek(2) <= ' ' || l.peek(2) == 0x7f):
			if end := strings.IndexByte(l.text[l.at:], '\n'); end >= 0 {
				l.at += end
			} else {
				l.at = len(l.text)
			}
		case c == '/' && l.peek(1) == '*':
			l.comment()
		case c == '*' && l.executable && l.peek(1) == '/':
			l.markers = append(l.markers, Span{l.at, l.at + 2})
			l.at += 2
			l.executable = false
		default:
			return true
		}
	}
	return false
}

func (l *lexer) comment() {
	start := l.at
	mariaDBOnly := l.dialect.MariaDB && l.peek(2) == 'M' && l.peek(3) == '!'
	if l.peek(2) != '!' && !mariaDBOnly {
		isHint := l.peek(2) == '+'
		l.at += 2
		l.closeComment(false)
		if isHint && l.hint.Empty() {
			l.hint = Span{start, l.at}
		}
		return
	}
	l.at += strings.IndexByte(l.text[l.at:], '!') + 1
	if !l.dialect.runs(l.version(), mariaDBOnly) {
		l.closeComment(true)
		return
	}
	l.executable = true
	l.markers = append(l.markers, Span{start, l.at})
}

// version reads the five or six digits that may open an executable comment.
func (l *lexer) version() int {
	digits := 0
	for digits < 6 && isDigit(l.peek(digits)) {
		digits++
	}
	if digits == 6 && !l.dialect.MariaDB && l.peek(6) > ' ' {
		digits = 5
	}
	if digits < 5 {
		return 0
	}
	version, _ := strconv.Atoi(l.text[l.at : l.at+digits])
	l.at += digits
	return version
}

// closeComment moves past */. A skipped executable comment may hold plain ones.
func (l *lexer) closeComment(nests bool) {
	for l.at < len(l.text) {
		switch c := l.text[l.at]; {
		case nests && c == '/' && l.peek(1) == '*':
			l.at += 2
			l.closeComment(false)
		case c == '*' && l.peek(1) == '/':
			l.at += 2
			return
		default:
			l.at++
		}
	}
	l.malformed = true
}

func (l *lexer) scan() tokenKind {
	switch c := l.text[l.at]; {
	case c == '\'' || c == '"' && !l.dialect.ansiQuotes:
		l.quoted(c, !l.dialect.noBackslashEscapes)
		return textToken
	case c == '`' || c == '"':
		l.quoted(c, false)
		return nameToken
	case c == '[' && l.dialect.brackets:
		l.quoted(']', false)
		return nameToken
	case c == '@':
		return l.variable()
	case c == '?':
		l.at++
		return paramToken
	case isWordByte(c) && l.follows(symbolToken) && l.text[l.at-1] == '.':
		l.word()
		return nameToken
	case isDigit(c) || c == '.' && isDigit(l.peek(1)) && !l.follows(nameToken):
		return l.number()
	case isWordByte(c):
		return l.word()
	case c == ':' && l.peek(1) == '=':
		l.at++
	}
	l.at++
	return symbolToken
}

// follows reports whether a token of the kind ends where the lexer stands.
func (l *lexer) follows(kind tokenKind) bool {
	n := len(l.tokens)
	return n > 0 && l.tokens[n-1].kind == kind && int(l.tokens[n-1].end) == l.at
}

func (l *lexer) quoted(closer byte, escapes bool) {
	for l.at++; l.at < len(l.text); {
		switch c := l.text[l.at]; {
		case c >= 0x80:
			l.at += l.dialect.width(l.text, l.at)
		case c == '\\' && escapes, c == closer && l.peek(1) == closer:
			l.at += 2
		case c == closer:
			l.at++
			return
		default:
			l.at++
		}
	}
	l.at, l.malformed = len(l.text), true
}

func (l *lexer) word() tokenKind {
	for isWordByte(l.peek(0)) {
		l.at += l.dialect.width(l.text, l.at)
	}
	if l.peek(0) == '.' && isWordByte(l.peek(1)) {
		return nameToken
	}
	return wordToken
}

func (l *lexer) variable() tokenKind {
	kind := userToken
	if l.at++; l.peek(0) == '@' {
		kind = systemToken
		l.at++
	}
	for isWordByte(l.peek(0)) || l.peek(0) == '.' {
		l.at += l.dialect.width(l.text, l.at)
	}
	if c, last := l.peek(0), l.text[l.at-1]; (last == '@' || last == '.') && (c == '\'' || c == '"' || c == '`') {
		l.scan()
	}
	return kind
}

// number reads a number, or an identifier that starts with digits.
func (l *lexer) number() tokenKind {
	start := l.at
	l.digits()
	fraction := l.peek(0) == '.'
	if fraction {
		l.at++
		l.digits()
	}
	if l.peek(0)|0x20 == 'e' && (isDigit(l.peek(1)) || (l.peek(1) == '+' || l.peek(1) == '-') && isDigit(l.peek(2))) {
		l.at += 2
		l.digits()
		return numberToken
	}
	if fraction || !isWordByte(l.peek(0)) {
		return numberToken
	}
	l.word()
	text := l.text[start:l.at]
	if len(text) > 2 && (text[:2] == "0x" && strings.Trim(text[2:], "0123456789abcdefABCDEF") == "" ||
		text[:2] == "0b" && strings.Trim(text[2:], "01") == "") {
		return numberToken
	}
	return nameToken
}

func (l *lexer) digits() {
	for isDigit(l.peek(0)) {
		l.at++
	}
}

// opened returns the text up to end with the delimiters of executable comments
// blanked, so that any run of tokens can be cut out of it.
func (l *lexer) opened(end int) string {
	if len(l.markers) == 0 {
		return l.text[:end]
	}
	text := []byte(l.text[:end])
	for _, marker := range l.markers {
		for i := marker.Start; i < min(marker.End, end); i++ {
			text[i] = ' '
		}
	}
	return string(text)
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

func isWordByte(c byte) bool {
	return c|0x20 >= 'a' && c|0x20 <= 'z' || isDigit(c) || c == '_' || c == '$' || c >= 0x80
}
