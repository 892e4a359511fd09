package cache

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"unicode/utf8"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	// maxWeighedBytes is the longest text that selects a row.
	maxWeighedBytes = 1024
	textsPerQuery   = 100
	rememberedTexts = 4096
)

// errUnmatchable is for a value of which one cannot tell what MySQL would find it equal to.
var errUnmatchable = errors.New("the value cannot be matched with rows")

// weights asks MySQL which texts are equal. Under most collations 'Bob', 'bob'
// and 'BÖB' select the same row, so they must have the same tag.
type weights struct {
	db     *sql.DB
	recent *lru.Cache[collated, string]
}

type collated struct{ collation, text string }

func newWeights(db *sql.DB) *weights {
	recent, _ := lru.New[collated, string](rememberedTexts) // fails only for a size below one
	return &weights{db: db, recent: recent}
}

// replaceText replaces each text among the rows' operands by its weight.
func (w *weights) replaceText(ctx context.Context, by []selector, rows [][]string) error {
	for i, s := range by {
		if s.Class != textClass {
			continue
		}
		var unknown []*string
		for _, operands := range rows {
			if len(operands[i]) > maxWeighedBytes || !utf8.ValidString(operands[i]) {
				return errUnmatchable
			}
			if weight, found := w.recent.Get(collated{s.Collation, operands[i]}); found {
				operands[i] = weight
			} else {
				unknown = append(unknown, &operands[i])
			}
		}
		for texts := range slices.Chunk(unknown, textsPerQuery) {
			if err := w.ask(ctx, s.Collation, texts); err != nil {
				return fmt.Errorf("ask MySQL how %s compares: %w", s.Column, err)
			}
		}
	}
	return nil
}

// collationName also guards the query, since a watch comes from a shared store.
var collationName = regexp.MustCompile(`^([a-z0-9]+)_\w+$`)

func (w *weights) ask(ctx context.Context, collation string, texts []*string) error {
	name := collationName.FindStringSubmatch(collation)
	if name == nil {
		return errUnmatchable
	}
	// MariaDB has collations of several levels that also pad. With the first level
	// alone, which can only erase too much, the padding is at the weight's end.
	weightOf := func(text string) string {
		return fmt.Sprintf("WEIGHT_STRING(CONVERT(_utf8mb4 X'%x' USING %s) COLLATE %s /*M! LEVEL 1 */)", text, name[1], collation)
	}
	var space []byte
	results := make([][]byte, len(texts))
	query, into := []byte("SELECT "+weightOf(" ")), []any{&space}
	for i, text := range texts {
		query, into = append(query, ", "+weightOf(*text)...), append(into, &results[i])
	}
	if err := w.db.QueryRowContext(ctx, string(query)).Scan(into...); err != nil {
		return err
	}
	for i, weight := range results {
		// Trailing spaces have weight even where comparisons ignore them.
		for len(space) > 0 && bytes.HasSuffix(weight, space) {
			weight = weight[:len(weight)-len(space)]
		}
		digest := tagOf("weight", string(weight))
		w.recent.Add(collated{collation, *texts[i]}, digest)
		*texts[i] = digest
	}
	return nil
}
