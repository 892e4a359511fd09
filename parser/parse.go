package parser

import (
	"slices"
	"strings"
	stdsync "sync"
)

// maxPooledTokens keeps a huge statement's buffer out of the pool.
const maxPooledTokens = 1 << 16

var lexers = stdsync.Pool{New: func() any { return new(lexer) }}

// Parse plans the first statement of text.
func Parse(text string, dialect Dialect) *Plan {
	l := lexers.Get().(*lexer)
	*l = lexer{text: text, dialect: dialect, tokens: l.tokens[:0], open: l.open[:0]}
	defer func() {
		if l.text = ""; cap(l.tokens) <= maxPooledTokens {
			lexers.Put(l)
		}
	}()

	plan := new(Plan)
	p := firstStatement(l, plan)
	if !p.empty() {
		plan.Text = l.opened(p.span().End)
	}
	if !p.empty() || plan.Rest == 0 {
		plan.Doubtful = doubtful(text[:max(plan.Rest, l.at)], dialect)
	}
	plan.Params = p.placeholders()
	if p.classify(plan); plan.Effects.countsRows && (plan.Kind == Read || plan.Kind == Modify || plan.Kind == Set) {
		plan.RowCounts = p.rowCounts()
	}
	return plan
}

// firstStatement lexes no further than it must, so that a long script is
// divided in linear time.
func firstStatement(l *lexer, plan *Plan) phrase {
	ended := l.statement()
	compound := ended && phrase{l, 0, len(l.tokens)}.isCompound()
	for ended {
		end := l.at
		if !l.more() {
			if strings.Trim(l.text[end:], "; \t\r\n") != "" {
				plan.Remark = end
			}
			break
		}
		if !compound {
			plan.Rest = end
			break
		}
		plan.Breaks = append(plan.Breaks, end)
		ended = l.statement()
	}
	if ended {
		return phrase{l, 0, len(l.tokens) - 1}
	}
	return phrase{l, 0, len(l.tokens)}
}

// more reports whether anything but semicolons and comments is left.
func (l *lexer) more() bool {
	ahead := lexer{text: l.text, dialect: l.dialect, at: l.at, executable: l.executable}
	for ahead.skipSpace() {
		if ahead.text[ahead.at] != ';' {
			return true
		}
		ahead.at++
	}
	l.markers = append(l.markers, ahead.markers...)
	l.at = len(l.text)
	return false
}

// doubtful reports whether a semicolon stands among the bytes whose meaning
// depends on the session or the server's release.
func doubtful(text string, dialect Dialect) bool {
	text = strings.TrimRight(text, "; \t\r\n")
	if !strings.Contains(text, ";") {
		return false
	}
	return dialect.doubleByte != 0 || dialect.brackets || strings.ContainsAny(text, "\\\x00") || strings.Count(text, "$") > 1 ||
		strings.Contains(text, "--") || strings.Contains(text, "/*!") || strings.Contains(text, "/*M") || strings.Contains(text, "/*+")
}

var programs = words("PROCEDURE FUNCTION TRIGGER EVENT PACKAGE")

func (p phrase) isCompound() bool {
	if p.is(p.lo, "CREATE", "ALTER") {
		return p.in(p.object(), programs)
	}
	return p.reads(p.lo, "BEGIN", "NOT") || p.symbol(p.lo+1, ':') ||
		p.is(p.lo, "IF", "CASE", "LOOP", "WHILE", "REPEAT", "FOR", "DECLARE")
}

var (
	reading  = words("SELECT TABLE VALUES DO SHOW HELP DESCRIBE DESC EXPLAIN CHECKSUM KILL HANDLER GET SIGNAL")
	defining = words(`ALTER CREATE DROP RENAME TRUNCATE GRANT REVOKE INSTALL UNINSTALL CACHE CHECK FLUSH OPTIMIZE
		REPAIR RESET CHANGE STOP START IMPORT BACKUP`)
)

func (p phrase) classify(plan *Plan) {
	verb := p.pastWith()
	switch {
	case p.empty():
		plan.Kind = Read
	case p.is(verb, "INSERT", "REPLACE", "UPDATE", "DELETE"):
		plan.Kind = Modify
		plan.Write = p.write(plan.Params)
		plan.Effects.addWrite(p, plan.Write)
		plan.Effects.addMentions(p)
	case p.control(plan):
		plan.Effects.addMentions(p)
	case p.symbol(verb, '(') || p.in(verb, reading) && !p.has("ANALYZE"):
		plan.Kind = Read
		if p.is(verb, "SHOW") {
			p = p.from(p.find("WHERE"))
		}
		plan.Effects.addMentions(p)
	case p.defines():
		p.define(plan)
	default:
		plan.Effects.addProgram(p)
	}
}

// pastWith returns the index after a leading WITH clause.
func (p phrase) pastWith() int {
	if !p.is(p.lo, "WITH") {
		return p.lo
	}
	for i := p.lo; i < p.hi; i = p.next(i) {
		if p.is(i-1, "AS") && p.symbol(i, '(') && !p.symbol(p.next(i), ',') && !p.is(p.next(i), "CYCLE") {
			return p.next(i)
		}
	}
	return p.hi
}

func (p phrase) placeholders() []Param {
	if p.params == 0 {
		return nil
	}
	params := make([]Param, p.params)
	sorting := false
	for i := p.lo; i < p.hi; i++ {
		switch {
		case p.is(i, "BY"):
			sorting = true
		case p.is(i, "LIMIT"):
			sorting = false
		case p.kind(i) == paramToken:
			param := &params[p.tokens[i].pair]
			param.Offset = int(p.tokens[i].start)
			param.Ordinal = sorting && (p.is(i-1, "BY") || p.symbol(i-1, ',') || p.symbol(i-1, '('))
		}
	}
	return slices.Clip(params)
}

func (p phrase) rowCounts() (calls []Edit) {
	for i := p.lo; i < p.hi; i++ {
		if !p.is(i, "ROW_COUNT") || !p.symbol(i+1, '(') || !p.symbol(i+2, ')') {
			continue
		}
		calls = append(calls, Edit{Span: p.cut(i, i+3).span()})
	}
	if p.is(p.lo, "SELECT") {
		for item := range p.cut(p.lo+1, p.find("FROM")).items {
			if at := slices.IndexFunc(calls, func(call Edit) bool { return call.Span == item.span() }); at >= 0 {
				calls[at].Text = " AS " + Quote(p.text[calls[at].Start:calls[at].End])
			}
		}
	}
	return calls
}
