//go:build unix

package faulttest

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/lockstep-sql/lockstep/internal/journal"
	"github.com/lockstep-sql/lockstep/internal/testserver"
)

var (
	faultCount = flag.Int("faults", 0, "how many faults to inject; by default, each once")
	seed       = flag.Uint64("seed", 1, "the seed of the faults and the writes")
	noJournal  = flag.Bool("nojournal", false, "blank every intent, so that TestSinksConverge must fail")
)

func TestMain(m *testing.M) {
	if orders := os.Getenv(ordersVariable); orders != "" {
		if err := runWriter(orders); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	_ = mysql.SetLogger(&mysql.NopLogger{}) // it fails only for nil
	m.Run()
}

func TestSinksConverge(t *testing.T) {
	// There is no private MariaDB, so there the run goes without server crashes.
	database := testserver.MySQL(t)
	var server *testserver.PrivateServer
	if !database.IsMariaDB(t) {
		server = testserver.PrivateMySQL(t)
		database = server.Database
	}
	r := newRig(t, database, server)
	all := catalogue(server != nil)
	if *noJournal {
		r.disableJournal()
		all = slices.DeleteFunc(all, func(f fault) bool { return f.step == stepRepairing || f.step == stepRepaired }) // never reached
	}
	faults := plan(rand.New(rand.NewPCG(*seed, 0)), all, cmp.Or(*faultCount, len(all)))
	r.run(faults, *seed)

	truth := r.truth()
	for o, want := range map[outcome]bool{acknowledged: true, refused: false, failed: false} {
		for _, receipt := range r.receipts(o) {
			if _, stored := truth[fmt.Sprint("receipts/", receipt)]; stored != want {
				t.Errorf("transaction %d: %s, but in MySQL: %v", receipt, o, stored)
			}
		}
	}
	for sink, wrong := range r.differences() {
		if len(wrong) > 0 {
			t.Errorf("%s differs from MySQL in %d documents, such as %q", sink, len(wrong), wrong[:min(len(wrong), 5)])
		}
	}
	if n := r.intents(); n > 0 {
		t.Errorf("%d intents are left", n)
	}

	kinds := map[string]int{}
	for _, f := range faults {
		kinds[f.kind]++
	}
	logCounts(t, "faults", kinds)
	causes, numbers := map[string]int{}, regexp.MustCompile(`[\d.:]*\d`)
	r.otherErrors.Range(func(_, text any) bool {
		causes[numbers.ReplaceAllString(text.(string), "N")]++
		return true
	})
	logCounts(t, "errors other than a refusal or an unknown outcome", causes)
	t.Logf("seed %d: %d faults; %d transactions: %d acknowledged, %d refused, %d of unknown outcome, %d failed otherwise; %d rows",
		*seed, len(faults), r.lastReceipt.Load(), len(r.receipts(acknowledged)), len(r.receipts(refused)),
		len(r.receipts(unknown)), len(r.receipts(failed)), len(truth))
}

func logCounts(t *testing.T, title string, counts map[string]int) {
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		title += fmt.Sprintf("\n%6d %s", counts[name], name)
	}
	t.Log(title)
}

// The control: the same faults and the same check do find a sink that is wrong.
func TestSinksDivergeWithoutTheJournal(t *testing.T) {
	r := newRig(t, testserver.MySQL(t), nil)
	r.disableJournal()
	r.run(slices.Repeat([]fault{kill(stepSynced)}, writerCount), *seed)
	for sink, wrong := range r.differences() {
		if len(wrong) == 0 {
			t.Errorf("%s equals MySQL", sink)
		}
	}
}

// disableJournal has the server blank every intent's keys. Versions and undo
// work as before, and the product needs no switch that a user could find.
func (r *rig) disableJournal() {
	r.database.Exec(r.t, journal.DDL(journal.TableName),
		"CREATE TRIGGER forget BEFORE INSERT ON "+journal.TableName+" FOR EACH ROW SET NEW.row_keys = ''")
}
