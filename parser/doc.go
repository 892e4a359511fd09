// Package parser turns the text of a MySQL statement into an immutable [Plan]:
// what kind of statement it is, what it can write, and where its clauses lie.
// It does no I/O.
//
// A plan locates clauses in the user's own text and never reprints them, so a
// statement built from its spans means what the user wrote. The lexer follows
// the server's rules for the session's [Dialect], and the TiDB parser reads the
// table references. Parsing never fails: a write that cannot be read has no
// [Write], and its [Effects] name every table that it mentions.
//
// Everything here is safe for concurrent use.
package parser
