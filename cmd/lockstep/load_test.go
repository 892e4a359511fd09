package main

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lockstep-sql/lockstep/internal/testserver"
)

func TestLoad(t *testing.T) {
	database, dir := testserver.MySQL(t), t.TempDir()
	file := func(description, text string) string {
		path := filepath.Join(dir, database.Name+"#stock#20240131#1#0#"+description+".csv")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	first, bad := file("first", "# after_command = DO 1\nsku,units:INT\na,1\nb,2\n"), file("bad", "sku,units\nc,3\nd,many\n")
	var many strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&many, "%d,1\n", i)
	}
	large := file("large", "sku,units\n"+many.String())
	plain := database.DSN()
	synced := database.DSN("plugin=bolt", "tables=stock", "max_transaction_bytes=131072", "bolt.path="+url.QueryEscape(filepath.Join(dir, "sink.db")))

	for _, step := range []struct {
		dsn  string
		args []string
		exit int
		want string
	}{
		{plain, []string{"load", first}, exitError, "choose that separator"},
		{plain, []string{"load", "-s", "::", first}, exitError, "want one character"},
		{plain, []string{"load", "-s", ",", first, filepath.Join(dir, "absent")}, exitError, "no such file"},
		{plain, []string{"load", "-s", ",", "--dry-run", first}, exitOK, "-- after_command, line 1\nDO 1;"},
		{synced, []string{"load", "-s", "comma", first}, exitOK, "2 inserted, 0 updated, 0 unchanged"},
		{strings.Replace(plain, database.Name, database.Name+"_absent", 1), []string{"load", "-s", ",", first}, exitOK, "2 unchanged"},
		{plain, []string{"load", "-s", ",", "--json", first}, exitOK, `"unchanged":2`},
		{plain, []string{"load", "-s", ",", bad, large}, exitError, bad + ": line 3, column 2 (units)"},
		{synced, []string{"load", "-s", ",", large}, exitError, "--commit-every"},
		{synced, []string{"load", "-s", ",", "--commit-every", "100", large}, exitOK, "3000 inserted"},
		{synced, []string{"verify"}, exitOK, "3002 rows checked: 0 missing, 0 extra, 0 different"},
	} {
		var output strings.Builder
		exit := run(t.Context(), append(step.args, "--dsn", step.dsn), &output, &output)
		if exit != step.exit || !strings.Contains(output.String(), step.want) {
			t.Fatalf("%v: exit %d, want %d and %q in\n%s", step.args, exit, step.exit, step.want, &output)
		}
	}
}
