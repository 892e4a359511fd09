package journal

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// DDL returns the statement that creates the journal under a quoted name.
func DDL(table string) string {
	return "CREATE TABLE IF NOT EXISTS " + table + ` (
  id        BIGINT UNSIGNED NOT NULL AUTO_INCREMENT PRIMARY KEY,
  format    TINYINT UNSIGNED NOT NULL,
  sink      VARBINARY(255) NOT NULL,
  state     VARCHAR(16) NOT NULL,
  since     DATETIME(6) NOT NULL,
  due       DATETIME(6) NOT NULL,
  settle_ms BIGINT NOT NULL,
  attempts  INT NOT NULL,
  reason    VARBINARY(255) NOT NULL,
  row_keys  MEDIUMBLOB NOT NULL
) ENGINE=InnoDB`
}

// statementOverhead bounds the bytes of an insert other than its keys.
const statementOverhead = 4096

// Ensure creates the table unless it exists, and checks that the account may
// use it. An account that may not gets a *PrivilegeError.
func (j *Journal) Ensure(ctx context.Context) error {
	table, err := j.table(ctx)
	if err != nil {
		return err
	}
	err = j.probe(ctx, table)
	if ErrorNumber(err) == errNoTable {
		if _, err = j.db.ExecContext(ctx, DDL(table)); err == nil {
			err = j.probe(ctx, table)
		}
	}
	if err != nil {
		return j.explain(ctx, "preparing", err)
	}

	var packet, clock int64
	if err := j.db.QueryRowContext(ctx, "SELECT @@max_allowed_packet, "+micros(now)).Scan(&packet, &clock); err != nil {
		return j.explain(ctx, "preparing", err)
	}
	j.counter.setClock(clock)
	j.limitPieces((packet - statementOverhead) / 2) // hexadecimal doubles the keys
	return nil
}

// probe uses every privilege that the journal needs, and changes nothing. A
// writer that could insert but not delete would fill the table unnoticed.
func (j *Journal) probe(ctx context.Context, table string) error {
	for _, statement := range []string{
		"DELETE FROM " + table + " WHERE id=0 AND 1=0", // safe-update mode wants a key
		"UPDATE " + table + " SET due=since WHERE 1=0",
		"INSERT INTO " + table + " (" + columns + ") SELECT " + columns + " FROM " + table + " WHERE 1=0",
	} {
		if _, err := j.db.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// PrivilegeError reports that the account may not create or use the journal.
type PrivilegeError struct {
	// Statements mend it, when an administrator runs them.
	Statements []string
	// Err is the server's refusal.
	Err error

	account string
}

func (e *PrivilegeError) Error() string {
	return fmt.Sprintf("this account may not create or use lockstep's journal (%v); have an administrator run:\n\n%s;",
		e.Err, strings.Join(e.Statements, ";\n"))
}

func (e *PrivilegeError) Unwrap() error { return e.Err }

// AddSchema adds the grant for a schema that has synced tables. Repair reads
// them, and without TRIGGER the server hides their triggers from capture.
func (e *PrivilegeError) AddSchema(schema string) {
	if grant := "GRANT SELECT, TRIGGER ON " + quoteName(schema) + ".* TO " + e.account; !slices.Contains(e.Statements, grant) {
		e.Statements = append(e.Statements, grant)
	}
}

// explain says what failed and, if a privilege is missing, how to grant it.
func (j *Journal) explain(ctx context.Context, doing string, err error) error {
	if n := ErrorNumber(err); n != errTableDenied && n != errColumnDenied && n != errDatabaseDenied {
		return fmt.Errorf("%s %s: %w", doing, TableName, err)
	}
	var user string
	schema, lookupErr := j.schema(ctx)
	if lookupErr == nil {
		lookupErr = j.db.QueryRowContext(ctx, "SELECT CURRENT_USER()").Scan(&user)
	}
	at := strings.LastIndexByte(user, '@')
	if lookupErr != nil || at < 0 {
		return fmt.Errorf("%s %s: %w", doing, TableName, err)
	}
	account := quoteName(user[:at]) + "@" + quoteName(user[at+1:])
	table := quoteName(schema) + "." + quoteName(TableName)
	denied := &PrivilegeError{Err: err, account: account, Statements: []string{
		DDL(table),
		"GRANT SELECT, INSERT, UPDATE, DELETE ON " + table + " TO " + account,
	}}
	denied.AddSchema(schema)
	return denied
}
