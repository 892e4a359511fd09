// Package cache is a read-through cache that captured changes keep right.
//
// A [Piece] is a cached function that declares the rows it reads. A [Sector] is
// a group of pieces with one store and one expiry. Give the [Plugin] to the
// driver, get the [Cache] with [Of], and [Define] the pieces.
//
// A Get that is called after Commit has returned never yields a value from
// before that commit. For that, a piece's Load must read the primary, outside
// any transaction that is already open, and only what the piece declares.
//
// The memory store sees the writes of its own process alone. Where several
// processes write, use package redis or another [Store].
//
// # How it works
//
// Each thing that can change, such as a row, has a tag, and each tag a token. A
// load notes its tags' tokens before it reads, and its value is good for as long
// as they stay the same. Just before COMMIT a writer replaces the tokens and
// holds the tags, so that nothing is stored under them; after COMMIT it replaces
// the tokens again and lets go. If it dies in between, its hold outlasts the
// wait for repair.
package cache
