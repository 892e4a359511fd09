package elasticsearch

import (
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/lockstep-sql/lockstep/image"
)

// aliasName turns a target's name into one that an index may have. Two targets
// can come to the same name, which an index's stamp brings to light.
func aliasName(target string) string {
	name := strings.Map(func(r rune) rune {
		if r <= ' ' || strings.ContainsRune(`\/*?"<>|,#:`, r) {
			return '_'
		}
		return r
	}, strings.ToLower(target))
	if strings.IndexAny(name, "_-+.") == 0 {
		return "t" + name
	}
	return name
}

// nextAlias points at the index that is being built, while a rebuild lasts.
func nextAlias(alias string) string { return alias + "-lockstep-next" }

// retiredAlias gathers the indexes that are to be deleted, so that none is
// forgotten if a process dies first.
func retiredAlias(alias string) string { return alias + "-lockstep-retired" }

// newIndexName never repeats, so a paused process cannot take a later index for its own.
func newIndexName(alias string) string {
	return alias + "-lockstep-" + time.Now().UTC().Format("20060102-") + strings.ToLower(rand.Text()[:8])
}

// metadataFields are the names that Elasticsearch or OpenSearch keeps for itself.
var metadataFields = []string{
	"_data_stream_timestamp", "_doc", "_doc_count", "_feature", "_field_names", "_id", "_ignored", "_ignored_source",
	"_index", "_index_mode", "_inference_fields", "_nested_path", "_primary_term", "_recovery_source", "_routing",
	"_seq_no", "_size", "_source", "_tier", "_tombstone", "_ts_routing_hash", "_tsid", "_type", "_version",
}

// forbiddenIn finds the bytes that a field name of the table cannot have. The
// server reads a dot as a path, which fails if a step is blank or is a field itself.
func forbiddenIn(table *image.Table) func(name string, i int) bool {
	return func(name string, i int) bool {
		if first, _, _ := strings.Cut(name, "."); i == 0 && slices.Contains(metadataFields, first) {
			return true
		}
		if name[i] != '.' {
			return false
		}
		return slices.ContainsFunc(strings.Split(name, "."), func(step string) bool { return strings.TrimSpace(step) == "" }) ||
			slices.ContainsFunc(table.Columns, func(c image.Column) bool { return c.FieldName() == name[:i] })
	}
}
