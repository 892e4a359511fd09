package property

import (
	"database/sql"
	"fmt"
	"slices"
	"strings"
)

// action is how a step reaches the server.
type action int

const (
	send action = iota
	beginTx
	commitTx
	rollbackTx
	// sendOutside uses a connection that lockstep does not know.
	sendOutside
)

type step struct {
	action    action
	sql       string
	args      []any
	isolation sql.IsolationLevel

	prepared, queried bool
	writes            bool
	features          []string
	// unpredictable marks a statement with more than one right outcome, so the twin is no witness.
	unpredictable bool
	// numbers is the table in which the statement may generate ids.
	numbers *table
	// alters is the table that gains or loses the spare column.
	alters *table
}

func (s step) String() string {
	line := map[action]string{
		send: s.sql + ";", sendOutside: s.sql + "; -- from another program",
		beginTx: "BEGIN; -- BeginTx " + s.isolation.String(), commitTx: "COMMIT; -- Tx", rollbackTx: "ROLLBACK; -- Tx",
	}[s.action]
	if len(s.args) > 0 || s.prepared || s.queried {
		line += fmt.Sprintf(" -- prepared %t, queried %t, arguments %.40q", s.prepared, s.queried, describe(s.args))
	}
	return line
}

func describe(args []any) []string {
	list := make([]string, len(args))
	for i, arg := range args {
		list[i] = fmt.Sprintf("%T %s", arg, literal(arg))
	}
	return list
}

func plain(statements ...string) []step {
	steps := make([]step, len(statements))
	for i, sql := range statements {
		steps[i].sql = sql
	}
	return steps
}

var isolationLevels = []string{"READ UNCOMMITTED", "READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"}

// episode returns steps after which no transaction is open.
func (a *author) episode() []step {
	switch n := a.IntN(100); {
	case n < 45:
		return []step{a.write(true)}
	case n < 55:
		return plain(a.setting())
	case n < 57 && a.alone:
		return []step{a.alteration(pick(a.dice, send, sendOutside))}
	case n < 59:
		a.qualifies = true
		defer func() { a.qualifies = false }()
		return slices.Concat(plain("USE mysql"), a.body(), plain("USE "+databaseName))
	case n < 78:
		begin := step{action: beginTx, isolation: pick(a.dice, 0, 0, 0, sql.LevelReadUncommitted, sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable)}
		return slices.Concat([]step{begin}, a.body(), []step{{action: pick(a.dice, commitTx, commitTx, commitTx, commitTx, rollbackTx)}})
	case n < 85:
		return slices.Concat(plain("SET autocommit = 0"), a.body(), a.interruption(), a.body(), plain(a.maybe(50, a.ending())), plain("SET autocommit = 1"))
	}
	steps := plain(a.maybe(20, "SET TRANSACTION ISOLATION LEVEL "+pick(a.dice, isolationLevels...)),
		pick(a.dice, "BEGIN", "begin work", "START TRANSACTION", "START TRANSACTION READ WRITE, WITH CONSISTENT SNAPSHOT"))
	if steps = append(steps, a.body()...); a.chance(25) {
		steps = slices.Concat(steps, a.interruption(), a.body())
	}
	return append(steps, plain(a.ending())...)
}

func (a *author) ending() string {
	return pick(a.dice, "COMMIT", "COMMIT", "commit work", "/* done */ COMMIT AND NO CHAIN", "ROLLBACK")
}

// interruption ends a transaction in the middle of an episode.
func (a *author) interruption() []step {
	if a.alone && a.chance(15) {
		return []step{a.alteration(send)}
	}
	return plain(pick(a.dice, "COMMIT", "ROLLBACK", "COMMIT AND CHAIN", "ROLLBACK AND CHAIN", "BEGIN"))
}

func (a *author) body() []step {
	var steps []step
	var savepoints []string
	for range 1 + a.IntN(5) {
		switch n := a.IntN(100); {
		case n < 15:
			savepoints = append(savepoints, pick(a.dice, "one", "ONE", "`two`"))
			steps = append(steps, step{sql: "SAVEPOINT " + savepoints[len(savepoints)-1]}, a.write(true))
		case n < 50 && len(savepoints) > 0:
			verb := pick(a.dice, "ROLLBACK TO ", "ROLLBACK TO SAVEPOINT ", "ROLLBACK WORK TO ", "RELEASE SAVEPOINT ")
			steps = append(steps, step{sql: verb + pick(a.dice, savepoints...)})
		case n < 22: // it starts the snapshot, which later images must not come from
			steps = append(steps, step{sql: "SELECT COUNT(*), SUM(n) FROM " + a.name(pick(a.dice, a.tables...)), queried: true})
		case n < 30 && a.settings.multiStatements:
			steps = append(steps, a.stack())
		default:
			steps = append(steps, a.write(true))
		}
	}
	return steps
}

// stack sends two writes as one text.
func (a *author) stack() step {
	first, second := a.write(false), a.write(false)
	generates := func(s step) bool { return s.numbers != nil && s.numbers.auto != nil }
	return step{
		sql: first.sql + "; " + second.sql, writes: true, features: slices.Concat([]string{"multiStatements"}, first.features, second.features),
		unpredictable: first.unpredictable || second.unpredictable || generates(first) || generates(second),
	}
}

func (a *author) setting() string {
	switch a.IntN(10) {
	case 0, 1, 2:
		modes := []string{
			"STRICT_ALL_TABLES", "ANSI_QUOTES", "NO_BACKSLASH_ESCAPES", "NO_AUTO_VALUE_ON_ZERO", "PIPES_AS_CONCAT", "PAD_CHAR_TO_FULL_LENGTH",
			"NO_ZERO_DATE", "ERROR_FOR_DIVISION_BY_ZERO", "ONLY_FULL_GROUP_BY", "HIGH_NOT_PRECEDENCE", "IGNORE_SPACE", "NO_UNSIGNED_SUBTRACTION", "ALLOW_INVALID_DATES",
		}
		modes = slices.DeleteFunc(modes, func(string) bool { return a.chance(75) })
		return "SET sql_mode = " + pick(a.dice, "DEFAULT", "''", "'TRADITIONAL'", "'ANSI'", literal(strings.Join(modes, ",")), literal(strings.Join(modes, ",")))
	case 3:
		return "SET sql_select_limit = " + pick(a.dice, "1", "2", "DEFAULT")
	case 4:
		return "SET auto_increment_increment = " + pick(a.dice, "1", "1", "3", "5")
	case 5:
		return "SET time_zone = " + pick(a.dice, "'+00:00'", "'+05:30'", "'-08:00'", "'America/New_York'")
	case 6:
		return "SET SESSION TRANSACTION ISOLATION LEVEL " + pick(a.dice, isolationLevels...)
	case 7:
		return "SET div_precision_increment = " + pick(a.dice, "4", "9")
	case 8:
		return "SET foreign_key_checks = " + pick(a.dice, "0", "1", "1", "1")
	}
	return fmt.Sprint("SET @v = ", a.IntN(5))
}

func (a *author) alteration(how action) step {
	t := pick(a.dice, a.tables...)
	change := " ADD spare INT DEFAULT 5" + pick(a.dice, "", " FIRST", " AFTER n")
	if a.altered[t] {
		change = " DROP spare"
	}
	if t.hasPrefixKey() { // after an instant change, a rollback on MySQL 8.4.2 cuts such a key short
		change += ", ALGORITHM=COPY"
	}
	a.altered[t] = !a.altered[t]
	return step{action: how, sql: "ALTER TABLE " + databaseName + "." + t.name + change, alters: t}
}

// filling gives every table some rows to start with.
func (a *author) filling() []step {
	var steps []step
	for _, t := range a.tables {
		for range 3 {
			a.draft, a.binds = step{writes: true, numbers: t, unpredictable: t.randomKey, features: []string{"INSERT IGNORE"}}, 0
			steps = append(steps, a.finish("INSERT IGNORE INTO "+t.name+" ("+names("", t.writable())+")"+a.rows(t, t.writable())))
		}
	}
	return steps
}
