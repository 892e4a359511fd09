package capture

import (
	"bytes"
	"context"
	sqldriver "database/sql/driver"
	"errors"
	"slices"
	"strings"

	"github.com/lockstep-sql/lockstep/internal/catalog"
	"github.com/lockstep-sql/lockstep/internal/wire"
)

// spelling is a definition as one session prints it.
type spelling struct {
	table *catalog.Table
	text  string
}

// table returns a definition to rely on. Unless the transaction has done so
// already, the attempt will check it against the server's before it ends, once
// the table is locked against change.
func (s *statement) table(name catalog.Name) (*catalog.Table, error) {
	t, err := s.catalog.Cached(s.ctx, name.In(s.conn.Session.Schema))
	if errors.Is(err, catalog.ErrNoTable) || errors.Is(err, catalog.ErrUnusable) {
		return nil, &unloadable{name.In(s.conn.Session.Schema), err}
	} else if err != nil {
		return nil, err
	}
	if slices.Contains(s.verified, t) || slices.Contains(s.used, t) {
		return t, nil
	}
	s.used = append(s.used, t)
	if !t.ASCII && !s.conn.Session.UTF8 {
		return nil, Refuse("table %s has names outside ASCII, and the connection's character set is not UTF-8; connect with utf8mb4", t.Name)
	}
	return t, nil
}

// keyed is table for one whose rows must be told apart.
func (s *statement) keyed(name catalog.Name) (*catalog.Table, error) {
	t, err := s.table(name)
	if err == nil && len(t.Key) == 0 {
		return nil, Refuse("table %s bears on a synced table and has no primary key; add one", t.Name)
	}
	return t, err
}

// unloadable reports a table that the catalogue cannot see or use. The session
// may have a temporary table of that name.
type unloadable struct {
	name catalog.Name
	error
}

func (u *unloadable) Unwrap() error { return u.error }

func isTemporary(definition []byte) bool {
	return bytes.HasPrefix(definition, []byte("CREATE TEMPORARY"))
}

func definitionIn(row []sqldriver.Value) []byte {
	if text, ok := row[1].([]byte); ok {
		return text
	}
	return []byte(wire.Text(row[1]))
}

func (s *statement) queueChecks() {
	for _, t := range s.used[s.checked:] {
		s.sql.Write("SHOW CREATE TABLE ", t.SQL).Rows(func(row []sqldriver.Value) error {
			text := definitionIn(row)
			if t.DefinedAs(text) {
				return nil
			} else if isTemporary(text) {
				return s.shadowed(t.Name)
			}
			head, tail := catalog.CutCounter(text)
			if printed := (spelling{t, string(head) + string(tail)}); s.spellings[t.Name] != printed {
				s.doubted = append(s.doubted, printed)
			}
			return nil
		})
	}
	for _, name := range s.temporaries {
		s.sql.Write("SHOW CREATE TABLE ", name.SQL()).Rows(func(row []sqldriver.Value) error {
			if !isTemporary(definitionIn(row)) {
				return errAgain // the table has just been created
			}
			return nil
		})
	}
	s.checked, s.temporaries = len(s.used), nil
}

// resolveDoubts tells an altered table from one that the session merely prints
// in its own way.
func (s *statement) resolveDoubts() error {
	for len(s.doubted) > 0 {
		printed := s.doubted[0]
		s.doubted = s.doubted[1:]
		if now, err := s.catalog.Load(s.ctx, printed.table.Name); err != nil {
			return err
		} else if now != printed.table {
			return errAgain
		}
		if s.spellings == nil {
			s.spellings = map[catalog.Name]spelling{}
		}
		s.spellings[printed.table.Name] = printed
	}
	return nil
}

func (s *statement) shadowed(name catalog.Name) error {
	if targets := s.Plan.Effects.Writes; len(targets) == 1 && strings.EqualFold(targets[0].Name.In(s.conn.Session.Schema).SQL(), name.SQL()) {
		return ErrTemporary
	}
	return Refuse("a temporary table hides %s from this session; give it another name", name)
}

// recheck returns the error that explains a failed attempt better than its own:
// errAgain if a table has been altered, or that a table is a temporary one.
func (s *statement) recheck(cause error) error {
	if missing, ok := errors.AsType[*unloadable](cause); ok {
		temporary, err := s.IsTemporary(s.ctx, missing.name)
		switch {
		case err != nil:
			return err
		case temporary:
			return s.shadowed(missing.name)
		case errors.Is(cause, catalog.ErrNoTable):
			return errAgain // it has just been created
		}
		return &unusableError{missing.error}
	}
	for _, t := range s.used {
		if temporary, _ := s.IsTemporary(s.ctx, t.Name); temporary {
			return s.shadowed(t.Name)
		}
		if now, err := s.catalog.Load(s.ctx, t.Name); err == nil && now != t || errors.Is(err, catalog.ErrUnusable) {
			return errAgain
		}
	}
	return nil
}

// unusableError is a write to a table that cannot be synced, which is one more
// write that cannot be captured.
type unusableError struct{ error }

func (e *unusableError) Unwrap() []error { return []error{e.error, ErrUnsupported} }

// IsTemporary reports whether the name means a temporary table in this session.
func (c *Capturer) IsTemporary(ctx context.Context, name catalog.Name) (temporary bool, err error) {
	c.conn.Script.Write("SHOW CREATE TABLE ", name.SQL()).Rows(func(row []sqldriver.Value) error {
		temporary = isTemporary(definitionIn(row))
		return nil
	})
	err = c.conn.Run(ctx)
	return temporary, err
}
