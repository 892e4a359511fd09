package cache

import (
	"fmt"
	"hash/maphash"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/lockstep-sql/lockstep/internal/testserver"
)

// Two texts must have one weight if MySQL finds them equal, under any collation.
func TestWeightsAgreeWithTheServer(t *testing.T) {
	db := testserver.MySQL(t)
	texts := []string{
		"", " ", "a", "A", "a ", "a\u00a0", "a \x00", "a\x00", "a\t", "á", "a\u0301", "ä", "ae", "aa", "å", "ß", "s", "ss",
		"i", "I", "ı", "j", "y", "v", "w", "ch", "CH", "й", "и\u0306", "あ", "ア", "😀", "🍣", "ａ", `'\`,
	}
	db.Exec(t, "CREATE TABLE texts (i INT PRIMARY KEY, s VARCHAR(9))")
	for i, text := range texts {
		db.Exec(t, fmt.Sprintf("INSERT INTO texts VALUES (%d, X'%x')", i, text))
	}
	rows, err := db.Plain.Query(`SELECT COLLATION_NAME, CHARACTER_SET_NAME FROM information_schema.COLLATIONS
		WHERE CHARACTER_SET_NAME IN ('utf8mb4', 'latin1', 'ascii') OR IS_DEFAULT = 'Yes' AND CHARACTER_SET_NAME NOT IN ('binary', 'filename')`)
	if err != nil {
		t.Fatal(err)
	}
	charsets := map[string]string{}
	if db.IsMariaDB(t) { // it lists these without their character set
		charsets["utf8mb4_uca1400_ai_ci"], charsets["utf8mb4_uca1400_as_cs"] = "utf8mb4", "utf8mb4"
	}
	for rows.Next() {
		var collation, charset string
		if err := rows.Scan(&collation, &charset); err != nil {
			t.Fatal(err)
		}
		charsets[collation] = charset
	}
	weights := newWeights(db.Plain)
	for collation, charset := range charsets {
		operands := make([][]string, len(texts))
		for i, text := range texts {
			operands[i] = []string{text}
		}
		if err := weights.replaceText(t.Context(), []selector{{Class: textClass, Collation: collation}}, operands); err != nil {
			t.Fatalf("%s: %v", collation, err)
		}
		if operands[2][0] == operands[16][0] {
			t.Errorf("%s: a and s have one weight", collation)
		}
		pairs, err := db.Plain.Query(fmt.Sprintf(
			"SELECT a.i, b.i FROM texts a, texts b WHERE a.i < b.i AND IF(CONVERT(a.s USING %s) COLLATE %s = CONVERT(b.s USING %[1]s), 1, 0)",
			charset, collation))
		if err != nil {
			t.Fatal(err)
		}
		for pairs.Next() {
			var a, b int
			if err := pairs.Scan(&a, &b); err != nil || operands[a][0] != operands[b][0] {
				t.Errorf("%s: %+q equals %+q, and their weights differ (%v)", collation, texts[a], texts[b], err)
			}
		}
	}
}

func TestMemoryIsBounded(t *testing.T) {
	l := newLedger()
	shelf := &memoryShelf[int, int]{memory: *newMemory(l, 100), seed: maphash.MakeSeed(), expiry: time.Hour}
	defer shelf.close()
	for i := range 5000 {
		if stored, _ := shelf.Put(t.Context(), i, i, l.stamp(nil, []string{strconv.Itoa(i)})); !stored {
			t.Fatal("a value was not stored")
		}
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		shelf.entries.CleanUp()
		runtime.GC()
		l.mu.Lock()
		tokens := len(l.tokens)
		l.mu.Unlock()
		if tokens <= 100 {
			break
		}
		if time.Now().After(deadline) {
			t.Fatalf("%d tokens are kept for %d values", tokens, shelf.entries.EstimatedSize())
		}
	}
}

func TestHoldInMemoryLapses(t *testing.T) {
	l := newLedger()
	_, _ = l.Mark(t.Context(), []string{"long"}, "a", time.Hour)
	_, _ = l.Mark(t.Context(), []string{"short"}, "b", time.Millisecond)
	time.Sleep(2 * time.Millisecond)
	if !l.stamp(nil, []string{"long"}).held || l.stamp(nil, []string{"short"}).held {
		t.Error("the long hold has lapsed, or the short one has not")
	}
}
