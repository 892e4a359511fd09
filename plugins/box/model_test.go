package box_test

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/lockstep-sql/lockstep/plugins/box"
)

func declare[T any](description box.Description[T]) error {
	description.Space = "s"
	return errorOf(box.Declare(description))
}

func declareType[T any]() error { return declare(box.Description[T]{}) }

func TestBadDescriptions(t *testing.T) {
	type plain struct {
		ID   int
		Note *string
		List []int
	}
	index := func(i box.Index) error { return declare(box.Description[plain]{Indexes: []box.Index{i}}) }
	for want, err := range map[string]error{
		"not a struct":                   declareType[int](),
		"no exported fields":             declareType[struct{ hidden int }](),
		"set Space or Number":            errorOf(box.Declare(box.Description[plain]{})),
		"field C: a chan int cannot":     declareType[struct{ C chan int }](),
		"field P: a *int cannot":         declareType[struct{ P **int }](),
		"field Id: the name id is taken": declareType[struct{ ID, Id int }](),
		"field B: the number 2 is taken by A": declareType[struct {
			A, B int `box:",field=2"`
		}](),
		"field A: field=0": declareType[struct {
			A int `box:",field=0"`
		}](),
		"field A: the tag starts with a name": declareType[struct {
			A int `box:"field=2"`
		}](),
		`field A: unknown option "primary"`: declareType[struct {
			A int `box:",primary"`
		}](),
		"field A: type=string": declareType[struct {
			A int `box:",type=string"`
		}](),
		`field A: the default "300"`: declareType[struct {
			A uint8 `default:"300"`
		}](),
		`field A: the size "9..2"`: declareType[struct {
			A string `size:"9..2"`
		}](),
		"field A: a sequence needs an integer": declareType[struct {
			A string `box:",sequence"`
		}](),
		"field b: a sequence needs an index": declareType[struct {
			A, B int `box:",sequence"`
		}](),
		"field note is a pointer":       declare(box.Description[plain]{Primary: []string{"note"}}),
		`ShardBy: no field is named "x`: declare(box.Description[plain]{ShardBy: []string{"x"}}),
		"field ID: its codec":           declare(box.Description[plain]{Codecs: map[string]box.Codec{"id": ipv4}}),
		`a codec: no field is named`:    declare(box.Description[plain]{Codecs: map[string]box.Codec{"ip": ipv4}}),
		"the fields are [id note list]": index(box.Index{Name: "i", Fields: []string{"ID"}}),
		"field list is of type array":   index(box.Index{Name: "i", Fields: []string{"list"}}),
		"field id is listed twice":      index(box.Index{Name: "i", Fields: []string{"id", "id"}}),
		"empty or taken":                index(box.Index{Name: "primary", Fields: []string{"id"}}),
		"does not set Mirror":           errorOf(box.New(box.Config{Address: "127.0.0.1:1"}, box.MustDeclare(box.Description[plain]{Space: "s"}))),
		"field note needs a tag":        errorOf(box.MustDeclare(box.Description[plain]{Space: "s"}).Estimate(1)),
	} {
		mentions(t, err, want)
	}
}

func TestLuaQuotesNames(t *testing.T) {
	type odd struct {
		ID int `box:"it's \\ ]] größe"`
	}
	config := oneShard(t)
	model := box.MustDeclare(box.Description[odd]{Space: `a'b\` + strconv.Itoa(rand.Int()), Number: uint32(2e6 + rand.IntN(1e6))})
	shard0.eval(t, model.Lua())
	equal(t, must(model.On(newCluster(t, config)).Insert(t.Context(), odd{1})).Value(), odd{1})
}

const estimatedRecords = 100_000

// checkEstimate fills a space, and compares the estimate with the growth of the
// server's arena: the end of the range that at picks must be within a quarter.
func checkEstimate[T any](t *testing.T, s *server, description box.Description[T], at func(box.Memory) []int64, tuple string) {
	t.Helper()
	used := func() int64 {
		return must(strconv.ParseInt(s.eval(t, "collectgarbage() return box.slab.info().arena_used"), 10, 64))
	}
	model, before := create(t, &description, s), used()
	s.eval(t, `local name, records = ...
		for first = 0, records - 1, 1000 do
			box.atomic(function() for i = first, first + 999 do box.space[name]:insert`+tuple+` end end)
		end`, description.Space, estimatedRecords)
	measured, estimate := used()-before, must(model.Estimate(estimatedRecords))
	t.Logf("measured %d, estimated %d to %d", measured, estimate.Min, estimate.Max)
	for _, estimated := range at(estimate) {
		if ratio := float64(estimated) / float64(measured); ratio < 0.75 || ratio > 1.25 {
			t.Errorf("the estimate %d is %.2f of the %d bytes measured", estimated, ratio, measured)
		}
	}
}

func TestEstimate(t *testing.T) {
	s := privateServer(t, "")
	type fixed struct {
		ID    uint32 `size:"3"`
		Token string `size:"32"`
		Score float64
	}
	checkEstimate(t, s, box.Description[fixed]{Indexes: []box.Index{{Name: "token", Fields: []string{"token"}, Unique: true}}},
		func(m box.Memory) []int64 { return []int64{m.Min, m.Max} },
		"{65536 + i, require('digest').md5_hex(tostring(i)), 0.5}")

	type ranged struct {
		ID   uint32
		Body string `size:"10..400"`
	}
	checkEstimate(t, s, box.Description[ranged]{}, func(m box.Memory) []int64 { return []int64{m.Min} },
		"{i, string.rep('x', 10)}")
	checkEstimate(t, s, box.Description[ranged]{}, func(m box.Memory) []int64 { return []int64{m.Max} },
		"{i, string.rep('x', 400)}")
}
