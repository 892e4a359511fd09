package basefile

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

// Options adjust a load. The zero value loads a tab-separated file in one transaction.
type Options struct {
	// Separator is as for NewReader.
	Separator rune
	// CommitEvery, if positive, commits after so many rows are erased or loaded.
	// A failed load then keeps its finished steps, and can be run again.
	CommitEvery int
	// Progress is called after each batch with the rows sent and the rows in the file.
	Progress func(done, total int64)
}

// Summary counts a file's committed rows by what each did to the table.
type Summary struct{ Inserted, Updated, Unchanged int64 }

func (s Summary) String() string {
	return fmt.Sprintf("%d inserted, %d updated, %d unchanged", s.Inserted, s.Updated, s.Unchanged)
}

// Load loads the file at path. Its error is an *Error.
func Load(ctx context.Context, db *sql.DB, path string, options Options) (Summary, error) {
	file, err := os.Open(path)
	if err != nil {
		return Summary{}, placed(path, err)
	}
	defer file.Close()
	plan, err := Prepare(ctx, db, path, file, options)
	if err != nil {
		return Summary{}, err
	}
	return plan.Run(ctx)
}

// Plan is a file that has been checked against its table, and what loading it will do.
type Plan struct {
	Header *Header
	// Schema has the statements that create what is missing.
	Schema []string
	Rows   int64

	db      *sql.DB
	name    string
	source  io.ReadSeeker
	options Options
	mapping *mapping
}

// Prepare reads a whole file and checks each value against its column. It
// changes nothing. The source must stay open until the plan has run.
func Prepare(ctx context.Context, db *sql.DB, name string, source io.ReadSeeker, options Options) (*Plan, error) {
	p := &Plan{db: db, name: name, source: source, options: options}
	if err := p.check(ctx); err != nil {
		return nil, placed(name, err)
	}
	return p, nil
}

func (p *Plan) check(ctx context.Context) error {
	if p.options.CommitEvery < 0 {
		return errors.New("the number of rows between commits is negative")
	}
	reader, s, err := p.open(ctx)
	if err != nil {
		return err
	}
	p.mapping, err = s.mapTable(ctx, &reader.Header)
	s.close()
	if err != nil {
		return err
	}
	p.Header, p.Schema = &reader.Header, p.mapping.missingSchema(s.exactCollation())
	batches := newBatcher(p.mapping, reader, s.maxPacket)
	for ctx.Err() == nil {
		batch, err := batches.next(batchRows)
		if len(batch) == 0 {
			return err
		}
		p.Rows += int64(len(batch))
	}
	return ctx.Err()
}

// open starts a pass over the file.
func (p *Plan) open(ctx context.Context) (*Reader, *session, error) {
	if _, err := p.source.Seek(0, io.SeekStart); err != nil {
		return nil, nil, fmt.Errorf("a file is read twice, so it cannot be a pipe: %w", err)
	}
	reader, err := NewReader(p.name, p.source, p.options.Separator)
	if err != nil {
		return nil, nil, err
	}
	s, err := openSession(ctx, p.db)
	return reader, s, err
}

// String shows the plan as SQL.
func (p *Plan) String() string {
	var text strings.Builder
	section := func(title string, statements ...string) {
		if len(statements) > 0 {
			fmt.Fprintf(&text, "-- %s\n%s;\n", title, strings.Join(statements, ";\n"))
		}
	}
	commands := func(title string, list []Command) {
		for _, command := range list {
			section(fmt.Sprintf("%s, line %d", title, command.Line), command.SQL)
		}
	}
	section("create what is missing", p.Schema...)
	if p.options.CommitEvery > 0 {
		section(fmt.Sprintf("commit every %d rows", p.options.CommitEvery), "BEGIN")
	} else {
		section("one transaction", "BEGIN")
	}
	commands("before_command", p.Header.Before)
	if erase := p.mapping.eraseSQL(); erase != "" {
		section("erase", erase)
	}
	section(fmt.Sprintf("upsert %d rows", p.Rows), p.mapping.upsertSQL([]tuple{{sql: []byte("...")}}, nil))
	commands("after_command", p.Header.After)
	return text.String() + "COMMIT;\n"
}

// placed makes any error an *Error.
func placed(file string, err error) error {
	if _, ok := errors.AsType[*Error](err); ok || err == nil {
		return err
	}
	return &Error{File: file, Err: err}
}
