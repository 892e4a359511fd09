package box_test

import (
	"log/slog"
	"testing"

	"github.com/lockstep-sql/lockstep/plugins/box"
)

func TestIntegersInCollections(t *testing.T) {
	type bag struct {
		ID     int
		Counts map[uint8]int8
		Grid   [][]*uint16
		Levels []slog.Level // an integer that encodes itself as text
	}
	ctx, config, description := t.Context(), oneShard(t), &box.Description[bag]{}
	space := create(t, description, shard0).On(newCluster(t, config))
	want := bag{1, map[uint8]int8{255: -128}, [][]*uint16{{new(uint16(65535)), nil}, nil}, []slog.Level{slog.LevelWarn}}
	record, err := space.Insert(ctx, want)
	check(t, err)
	equal(t, record.Value(), want)
	for tuple, field := range map[string]string{
		"{2, {[200] = 128}, {}, {}}": "counts", "{2, {[256] = 1}, {}, {}}": "counts",
		"{2, {[200] = 1}, {{65536}}, {}}": "grid", "{2, {[200] = 1}, {{-1}}, {}}": "grid",
	} {
		shard0.eval(t, "box.space[...]:replace"+tuple, description.Space)
		err := errorOf(space.Get(ctx, 2))
		is(t, err, box.ErrShape)
		mentions(t, err, "field "+field)
	}
}
