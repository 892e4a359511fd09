package basefile

import "fmt"

// Error is a failure to read or load a file, with the place if there is one.
type Error struct {
	File string
	// Line and Column count from 1, and are 0 where they do not apply. Column counts cells.
	Line, Column int
	// ColumnName is the header's name for Column, if it has one.
	ColumnName string
	Err        error
}

func (e *Error) Error() string {
	place := e.File
	if e.Line > 0 {
		place += fmt.Sprintf(": line %d", e.Line)
	}
	if e.Column > 0 {
		place += fmt.Sprintf(", column %d", e.Column)
	}
	if e.ColumnName != "" {
		place += " (" + e.ColumnName + ")"
	}
	return place + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// wholeLine is the cell index of an error that concerns no one cell.
const wholeLine = -1

// errorAt places an error at a line and at a cell's index.
func (h *Header) errorAt(line, cell int, err error) error {
	placed := &Error{File: h.file, Line: line, Column: cell + 1, Err: err}
	if cell >= 0 && cell < len(h.Columns) {
		placed.ColumnName = h.Columns[cell].Name
	}
	return placed
}
