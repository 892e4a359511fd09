package sync_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	stdsync "sync"
	"testing"

	"github.com/lockstep-sql/lockstep/image"
	"github.com/lockstep-sql/lockstep/internal/testserver"
	"github.com/lockstep-sql/lockstep/sync"
)

func table(name string) *image.Table {
	return &image.Table{Name: name, Target: "shared", Key: []int{0}, Columns: []image.Column{{Name: "id"}, {Name: "v"}}}
}

// changes reads "1a>2a >3b 2a>", where a row is a key and a value.
func changes(t *image.Table, text string) (list []image.Change) {
	row := func(s string) image.Row {
		if s == "" {
			return nil
		}
		return image.Row{s[:1], s[1:]}
	}
	for item := range strings.FieldsSeq(text) {
		before, after, _ := strings.Cut(item, ">")
		list = append(list, image.Change{Table: t, Before: row(before), After: row(after)})
	}
	return list
}

func TestNetAndInverse(t *testing.T) {
	parts := table("parts")
	for text, want := range map[string]string{
		"1a>1b 1b>1c":     "1a>1c",
		">1a 1a>":         "",
		"1a> >1b":         "1a>1b",
		"1a>2a":           "1a> >2a",
		"2b>3b 1a>2a":     "2b>2a >3b 1a>",
		">1a 1a>2a 2a>2b": ">2b",
	} {
		batch := &sync.Batch{Changes: changes(parts, text), Version: 4}
		if got := batch.Net(); fmt.Sprint(got) != fmt.Sprint(changes(parts, want)) {
			t.Errorf("%s: got %v", text, got)
		}
		undo := batch.Inverse()
		for _, c := range (&sync.Batch{Changes: append(batch.Changes, undo.Changes...)}).Net() {
			if len(c.Diff()) > 0 || undo.Cause != sync.Undo || undo.Version != 5 {
				t.Errorf("%s: the undo leaves %v", text, c)
			}
		}
	}
}

func TestRowThatMovesBetweenShardsIsOnePut(t *testing.T) {
	batch := &sync.Batch{Changes: append(changes(table("new"), ">1a"), changes(table("old"), "1a>")...)}
	if writes := batch.Writes(); len(writes) != 1 || writes[0].Delete || writes[0].Table.Name != "new" {
		t.Errorf("got %+v", writes)
	}
}

func TestFanOutCallsMembersTogetherAndReportsEachFailure(t *testing.T) {
	var arrived stdsync.WaitGroup
	arrived.Add(3)
	member := func(then func() error) sync.Plugin {
		return sync.Func(func(context.Context, *sync.Batch) error {
			arrived.Done()
			arrived.Wait()
			return then()
		})
	}
	down := errors.New("down")
	all := sync.FanOut(member(func() error { return nil }), sync.FanOut(member(func() error { return down }), member(func() error { panic("secret") })))
	err := all.Sync(t.Context(), new(sync.Batch))
	if _, panicked := errors.AsType[*sync.PanicError](err); !panicked || !errors.Is(err, down) || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}

func TestRegistry(t *testing.T) {
	name := testserver.Name()
	open := func(context.Context, sync.Settings) (sync.Plugin, error) { return sync.FanOut(), nil }
	sync.Register(name, open)
	if _, err := sync.Open(t.Context(), "absent", sync.Settings{}); err == nil || !strings.Contains(err.Error(), name) {
		t.Errorf("an unknown name gave %v", err)
	}
	defer func() {
		if recover() == nil {
			t.Error("a name was registered twice")
		}
	}()
	sync.Register(name, open)
}
