package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lockstep-sql/lockstep/internal/testserver"
)

// expect runs a command line, and checks its exit code and that its output has each part.
func expect(t *testing.T, code int, args string, parts ...string) (stdout string) {
	t.Helper()
	var out, errs strings.Builder
	got := run(t.Context(), strings.Fields(args), &out, &errs)
	text := out.String() + errs.String()
	if got != code || strings.Contains(text, "hunter2") {
		t.Errorf("lockstep %s exited %d, want %d and no password:\n%s", args, got, code, text)
	}
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("lockstep %s did not print %q:\n%s", args, part, text)
		}
	}
	return out.String()
}

func boltParameters(t *testing.T) string {
	return "plugin=bolt&tables=users&bolt.path=" + url.QueryEscape(filepath.Join(t.TempDir(), "mirror.db"))
}

func TestAdoptingATable(t *testing.T) {
	database := testserver.MySQL(t)
	database.Exec(t, "CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR(9))", "INSERT INTO users VALUES (1, 'Ada'), (2, 'Bo')")
	t.Setenv("LOCKSTEP_DSN", database.DSN(boltParameters(t)))
	users := database.Name + ".users"

	expect(t, exitOK, "status", users+", key (id), target users")
	expect(t, exitDifferences, "verify", "missing   "+users+` "1"`, "2 rows checked: 2 missing, 0 extra, 0 different")
	expect(t, exitOK, "backfill users --rate 1000", users+": 2 rows copied to users")
	expect(t, exitOK, "verify", "0 missing, 0 extra, 0 different")

	database.Exec(t, "UPDATE users SET name = 'hunter2' WHERE id = 1")
	var difference struct {
		ID, Problem string
		Fields      []string
	}
	var total struct{ Rows, Different int }
	lines := json.NewDecoder(strings.NewReader(expect(t, exitDifferences, "verify --json")))
	if lines.Decode(&difference) != nil || lines.Decode(&total) != nil || lines.More() || fmt.Sprint(difference, total) != "{1 different [name]} {2 1}" {
		t.Errorf("verify --json gave %v and %v", difference, total)
	}
	expect(t, exitOK, "verify --fix", `"1": name (fixed)`, "1 fixed")
	expect(t, exitOK, "repair", "0 parked")
	expect(t, exitOK, "status --json", `"healthy":true`)

	expect(t, exitError, "backfill usres", `no synced table matches "usres"`, users)
	expect(t, exitError, "reindex", "no index to rebuild")
	database.Exec(t, "ALTER TABLE users DROP PRIMARY KEY")
	expect(t, exitError, "status", "no primary key")

	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	var text strings.Builder
	if code := run(interrupted, []string{"backfill"}, &text, &text); code != exitError || !strings.Contains(text.String(), "interrupted") {
		t.Errorf("an interrupted backfill exited %d: %s", code, &text)
	}
}

func TestBadCommandLines(t *testing.T) {
	t.Setenv("LOCKSTEP_DSN", "")
	expect(t, exitError, "status", "--dsn", "LOCKSTEP_DSN")
	expect(t, exitError, "verfy", "verify")
	expect(t, exitError, "verify --fixx", "lockstep verify --help")
	expect(t, exitError, "repair --discard first", "id of an intent")

	down := fmt.Sprintf("app:hunter2@tcp(127.0.0.1:%v)/shop?", testserver.FreePort(t))
	t.Setenv("LOCKSTEP_DSN", down+boltParameters(t))
	expect(t, exitOK, "--help", "backfill", "Exit codes")
	expect(t, exitError, "status", "failure  mysql", "refused")
	expect(t, exitError, "backfill", "refused")
	expect(t, exitError, "status --dsn "+down+"plugin=blot&tables=users", `unknown plugin "blot"`, "bolt")

	config := filepath.Join(t.TempDir(), "lockstep.yaml")
	if err := os.WriteFile(config, []byte("plugin: bolt\ntables: {users: {}}\nbolt:\n  pth: x\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	expect(t, exitError, "status --dsn "+down+"config="+url.QueryEscape(config), "line 4", "path")
}
