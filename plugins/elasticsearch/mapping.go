package elasticsearch

import (
	"fmt"
	"strings"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/plugins/internal/docstore"
)

// longestKeyword is the most characters that always fit Lucene's limit on a term.
const longestKeyword = 8191

// fieldMapping returns a mapping that accepts every value of the column.
func fieldMapping(column image.Column) object {
	keyword := object{"type": "keyword", "ignore_above": longestKeyword}
	switch column.Kind {
	case image.KindInt, image.KindYear:
		return object{"type": "long"}
	case image.KindUint, image.KindBit:
		if narrow := column.SQLType != "" && !strings.HasPrefix(column.SQLType, "bigint") && column.SQLType != "bit(64)"; narrow {
			return object{"type": "long"}
		}
		return object{"type": "unsigned_long"}
	case image.KindFloat:
		return object{"type": "float"}
	case image.KindDouble:
		return object{"type": "double"}
	case image.KindDecimal:
		return object{"type": "double", "fields": object{"keyword": keyword}}
	case image.KindDate, image.KindDateTime, image.KindTimestamp:
		return object{"type": "date", "ignore_malformed": true}
	case image.KindEnum, image.KindTime:
		return keyword
	case image.KindBytes, image.KindGeometry:
		if strings.Contains(column.SQLType, "binary") { // often a UUID or a hash, to be looked up
			return keyword
		}
		return object{"type": "binary"}
	case image.KindJSON:
		return object{"type": "object", "enabled": false}
	default:
		return object{"type": "text", "fields": object{"keyword": keyword}}
	}
}

// missingFields returns the mappings to add before the layouts' documents are
// written. It leaves a column alone if the index has rules for unknown fields.
func (x *index) missingFields(layouts []*layout) object {
	missing := object{}
	if x.field(docstore.Marker) == nil {
		missing[docstore.Marker] = object{"type": "keyword"}
	}
	if dynamic, set := x.Mappings["dynamic"]; set && fmt.Sprint(dynamic) != "true" {
		return missing
	}
	templates, _ := x.Mappings["dynamic_templates"].([]any)
	for _, l := range layouts {
		for i, field := range l.Fields {
			column := l.Table.Columns[i]
			templated := len(templates) > 0 && x.isUsers() && column.Kind != image.KindJSON
			if !templated && missing[field] == nil && x.field(field) == nil {
				missing[field] = fieldMapping(column)
			}
		}
	}
	return missing
}

// field returns the mapping that governs a field, or nil if it has none.
func (x *index) field(name string) object {
	if runtime, ok := child(x.Mappings, "runtime")[name].(object); ok {
		return runtime
	}
	mapping := x.Mappings
	for step := range strings.SplitSeq(name, ".") {
		if mapping["enabled"] == false {
			break
		}
		mapping = child(child(mapping, "properties"), step)
	}
	return mapping
}

func child(parent object, key string) object {
	value, _ := parent[key].(object)
	return value
}
