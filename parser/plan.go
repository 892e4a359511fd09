package parser

import "strings"

// Span is a range of bytes in Plan.Text that starts and ends with a token.
type Span struct{ Start, End int }

// Empty reports whether the clause is absent.
func (s Span) Empty() bool { return s.Start >= s.End }

// Name is a table, view or routine. An empty Schema means the current one.
type Name struct{ Schema, Table string }

// In returns the name with its schema filled in.
func (n Name) In(schema string) Name {
	if n.Schema == "" {
		n.Schema = schema
	}
	return n
}

func (n Name) String() string {
	if n.Schema == "" {
		return n.Table
	}
	return n.Schema + "." + n.Table
}

// SQL returns the name quoted.
func (n Name) SQL() string {
	if n.Schema == "" {
		return Quote(n.Table)
	}
	return Quote(n.Schema) + "." + Quote(n.Table)
}

// Quote returns an identifier in backticks.
func Quote(identifier string) string { return "`" + strings.ReplaceAll(identifier, "`", "``") + "`" }

// Column is a mention of a column. Of is its qualifier, if it has one.
type Column struct {
	Span
	Of   Name
	Name string
}

// Kind is what a statement does to rows, the transaction or the session.
type Kind uint8

// The kinds of statement.
const (
	// Other is known by its Effects alone: CALL, a compound statement, LOAD DATA.
	Other Kind = iota
	// Read changes nothing, unless through a stored function.
	Read
	// Modify is INSERT, REPLACE, UPDATE or DELETE.
	Modify
	// Define commits the open transaction before it runs, as DDL does.
	Define
	Begin
	Commit
	Rollback
	Savepoint
	RollbackTo
	Release
	Set
	Use
	Prepare
	Execute
	Deallocate
	LockTables
	UnlockTables
	XAStart
	XAPrepare
	XAFinish
)

// Plan describes the first statement of a text.
type Plan struct {
	Kind Kind
	// Text is the statement, with executable comments opened and the same offsets.
	Text string
	// Rest is the offset of the next statement, or zero if there is none.
	Rest int
	// Remark is the offset of a comment that follows the last semicolon, or zero.
	// A connection that allows several statements answers it as one more.
	Remark int
	// Breaks is set for a statement that can hold others, such as CREATE
	// PROCEDURE. The plan then covers the whole text, and these are the offsets
	// at which the statement may end sooner.
	Breaks []int
	// Doubtful marks a text with a semicolon that only the server can place
	// for certain inside or outside a quote or comment.
	Doubtful bool
	Params   []Param
	Effects  Effects
	// RowCounts holds the calls of ROW_COUNT(). Each one's Text is the alias that
	// keeps its column's name if the call is replaced.
	RowCounts []Edit
	// Write is the structure of a Modify statement, or nil if it cannot be read.
	Write *Write
	Control
}

// Construct names the statement by its first keywords, and holds none of its values.
func (plan *Plan) Construct() string {
	p := lex(plan.Text[:min(len(plan.Text), 4096)], Dialect{})
	name := "the statement"
	if p.kind(0) == wordToken {
		name = strings.ToUpper(p.raw(0))
	}
	if p.in(1, objects) || p.is(1, "DATA", "XML", "STATEMENT", "ANALYZE") {
		name += " " + strings.ToUpper(p.raw(1))
	}
	return name
}

// Param is a placeholder.
type Param struct {
	Offset int
	// Stored marks one that is the whole value of a cell or an assignment.
	Stored bool
	// Column is what it is directly compared with or assigned to, if known.
	Column string
	// Cell is its position in a row of VALUES, counted from one.
	Cell int
	// Ordinal marks one that is a whole ORDER BY or GROUP BY item, where an
	// integer in its place would mean a column.
	Ordinal bool
}

// Control holds the details of statements that steer a transaction or a session.
type Control struct {
	// Label is the savepoint or the prepared statement, in lower case.
	Label string
	// Source is the expression that PREPARE or EXECUTE IMMEDIATE takes its text from.
	Source Expr
	// Chain and NoChain mark AND CHAIN and AND NO CHAIN.
	Chain, NoChain bool
	// Autocommit is the value that SET gives to the session's autocommit.
	Autocommit Expr
	// AutocommitUnclear marks a SET that may change autocommit in some other way,
	// or among other assignments, any of which may fail.
	AutocommitUnclear bool
	// NextIsolation is the level that SET TRANSACTION gives to the next
	// transaction alone, such as "READ-COMMITTED", or "UNKNOWN".
	NextIsolation string
	// SetsTimestamp marks a SET of the session's timestamp.
	SetsTimestamp bool
}
