package rowdiff

import (
	"slices"
	"testing"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/sync"
)

func TestFields(t *testing.T) {
	table := &image.Table{Columns: []image.Column{{Name: "v", Field: "value"}}}
	for _, c := range []struct {
		row, document any
		same          bool
	}{
		{image.JSON(`{"a": 1, "b": [1e2, null]}`), image.JSON(`{"b":[100.0,null],"a":1}`), true},
		{image.JSON(`9007199254740993`), image.JSON(`9007199254740992`), false},
		{image.JSON(`[1, 2]`), image.JSON(`[2,1]`), false},
		{image.JSON(`"1"`), image.JSON(`1`), false},
		{image.JSON(`null`), nil, false},
		{image.JSON(`1`), image.JSON(`1 2`), false},
		{image.JSON(`null`), image.JSON(`{}`), false},
		{image.Decimal("1.50"), image.Decimal("1.5"), false},
		{[]byte{}, nil, false},
		{[]byte("a"), []byte("a"), true},
		{nil, sync.Unreadable{}, false},
	} {
		got := Fields(table, image.Row{c.row}, sync.Document{Row: image.Row{c.document}})
		if (got == nil) != c.same {
			t.Errorf("%#v against %#v: differing fields are %v", c.row, c.document, got)
		}
	}
	got := Fields(table, image.Row{"a"}, sync.Document{Row: image.Row{"b"}, Extra: []string{"old"}})
	if !slices.Equal(got, []string{"value", "old"}) {
		t.Errorf("fields = %v", got)
	}
}
