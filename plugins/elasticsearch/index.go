package elasticsearch

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/elastic/go-elasticsearch/v8/esapi"
)

// index is a concrete index, as the server describes it.
type index struct {
	name    string
	Aliases map[string]object
	Definition
}

// stamp is what lockstep notes in the _meta of an index that it creates.
type stamp struct {
	Target string `json:"target"`
	// Adopted marks the copy of a user's index, whose definition is still theirs.
	Adopted bool `json:"adopted,omitempty"`
}

// stamp returns the zero stamp for an index that lockstep did not create.
func (x *index) stamp() stamp {
	noted := child(child(x.Mappings, "_meta"), "lockstep")
	target, _ := noted["target"].(string)
	return stamp{Target: target, Adopted: noted["adopted"] == true}
}

// isUsers reports whether the index's definition is not lockstep's.
func (x *index) isUsers() bool {
	s := x.stamp()
	return s.Target == "" || s.Adopted
}

// nameOf returns "" for no index.
func nameOf(x *index) string {
	if x == nil {
		return ""
	}
	return x.name
}

// indexes returns the indexes that the names lead to.
func (c *client) indexes(ctx context.Context, names ...string) (reply map[string]index, err error) {
	err = c.do(ctx, esapi.IndicesGetRequest{Index: paths(names...), IgnoreUnavailable: new(true), FlatSettings: new(true)}, &reply)
	return reply, err
}

// describe returns the one index behind each name, or nil where there is none.
func (c *client) describe(ctx context.Context, names ...string) ([]*index, error) {
	reply, err := c.indexes(ctx, names...)
	if err != nil {
		return nil, err
	}
	found := make([]*index, len(names))
	for concrete, x := range reply {
		x.name = concrete
		for i, name := range names {
			if _, aliased := x.Aliases[name]; !aliased && concrete != name {
				continue
			}
			if found[i] != nil {
				return nil, fmt.Errorf("the alias %s covers several indexes; a mirror needs one, so give the table another target", name)
			}
			found[i] = &x
		}
	}
	return found, nil
}

// create makes an index behind an alias. It fails if another process has done
// so first, because an alias can have only one write index.
func (c *client) create(ctx context.Context, name, alias string, definition Definition, s stamp) error {
	settings := object{
		// A table may have 1,017 columns, and text takes two fields.
		"index.mapping.total_fields.limit": 4096,
		// OpenSearch counts nested arrays even in a disabled object, and JSON may have 100 levels.
		"index.mapping.depth.limit": 200,
		// This is how long a delete holds off a late write.
		"index.gc_deletes": "5m",
	}
	flatten(settings, "", definition.Settings)
	meta := merged(child(definition.Mappings, "_meta"), object{"lockstep": s})
	return c.acknowledged(ctx, esapi.IndicesCreateRequest{Index: paths(name)[0], Body: jsonBody(object{
		"settings": settings,
		"mappings": merged(definition.Mappings, object{"_meta": meta}),
		"aliases":  object{alias: object{"is_write_index": true}},
	})})
}

func merged(base, overrides object) object {
	result := object{}
	maps.Copy(result, base)
	maps.Copy(result, overrides)
	return result
}

// flatten gives each setting its one full name, so that it replaces a default.
func flatten(into object, path string, settings object) {
	for key, value := range settings {
		if nested, ok := value.(object); ok {
			flatten(into, path+key+".", nested)
		} else {
			into["index."+strings.TrimPrefix(path+key, "index.")] = value
		}
	}
}

// addFields maps the fields of the layouts that the index lacks.
func (c *client) addFields(ctx context.Context, x *index, layouts []*layout) error {
	missing := x.missingFields(layouts)
	if len(missing) == 0 {
		return nil
	}
	request := esapi.IndicesPutMappingRequest{Index: paths(x.name), Body: jsonBody(object{"properties": missing})}
	if err := c.acknowledged(ctx, request); err != nil {
		return fmt.Errorf("mapping new fields: %w", err)
	}
	return nil
}
