package box

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Lua returns the statements that create the space, its indexes and what its
// sequences need. Run them on each shard's master. They leave alone whatever
// exists, so running them again adds only new indexes.
func (m *Model[T]) Lua() string {
	if slices.ContainsFunc(m.fields, func(f *field) bool { return f.sequence }) {
		return m.lua() + counterModel.lua()
	}
	return m.lua()
}

func (l *layout) lua() string {
	var out strings.Builder
	name := luaString(cmp.Or(l.name, fmt.Sprintf("space_%d", l.number)))
	space, id := "box.space["+name+"]", ""
	if l.number != 0 {
		space, id = fmt.Sprintf("box.space[%d]", l.number), fmt.Sprintf("id = %d, ", l.number)
	}
	fmt.Fprintf(&out, "if not %s then box.schema.space.create(%s, {%sformat = {\n", space, name, id)
	position := 0
	for _, f := range l.fields {
		for ; position < f.position && !l.mirror; position++ {
			fmt.Fprintf(&out, "    {name = 'unused_%d', type = 'any', is_nullable = true},\n", position+1)
		}
		position++
		fmt.Fprintf(&out, "    {name = %s, %s},\n", luaString(f.name), l.luaType(f))
	}
	out.WriteString("}}) end\n")
	for i, index := range l.indexes {
		fmt.Fprintf(&out, "%s:create_index(%s, {if_not_exists = true, unique = %t, parts = {\n",
			space, luaString(index.Name), i == 0 || index.Unique && !l.mirror)
		for _, f := range index.fields {
			field := fmt.Sprint(f.position + 1)
			if l.mirror {
				field = luaString(f.name)
			}
			fmt.Fprintf(&out, "    {field = %s, %s},\n", field, l.luaType(f))
		}
		out.WriteString("}})\n")
	}
	return out.String()
}

// luaType gives a mirror the types that the sync plugin would.
func (l *layout) luaType(f *field) string {
	boxType, nullable := f.boxType, f.nullable
	if l.mirror {
		boxType = cmp.Or(map[string]string{typeUnsigned: typeInteger, typeDouble: typeNumber}[boxType], boxType)
		nullable = !slices.Contains(l.indexes[0].fields, f)
	}
	if nullable {
		return fmt.Sprintf("type = '%s', is_nullable = true", boxType)
	}
	return fmt.Sprintf("type = '%s'", boxType)
}

// luaString quotes any text as a Lua literal.
func luaString(text string) string {
	quoted := []byte{'\''}
	for _, c := range []byte(text) {
		if c < ' ' || c == '\'' || c == '\\' || c == 0x7f {
			quoted = fmt.Appendf(quoted, `\%03d`, c)
		} else {
			quoted = append(quoted, c)
		}
	}
	return string(append(quoted, '\''))
}
