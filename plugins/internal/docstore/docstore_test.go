package docstore

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/lockstep-sql/lockstep/sync"
)

func TestSplit(t *testing.T) {
	got := Split([]int{9, 1, 2, 2, 1, 9, 5}, 5, func(n int) int { return n })
	if want := [][]int{{9}, {1, 2, 2}, {1}, {9}, {5}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestEachReportsEveryFailure(t *testing.T) {
	refused := errors.New("refused")
	err := Each(map[int]error{1: nil, 2: refused, 3: nil}, func(key int, err error) error {
		if key == 3 {
			panic("in a goroutine of its own, perhaps")
		}
		return err
	})
	if _, panicked := errors.AsType[*sync.PanicError](err); !panicked || !errors.Is(err, refused) {
		t.Errorf("got %v", err)
	}
}

func TestEscapeKeepsNamesApart(t *testing.T) {
	origin := map[string]string{}
	names := []string{""}
	for i := 0; len(names[i]) < 6; i++ {
		for _, next := range "%$245" {
			name := names[i] + string(next)
			escaped := Escape(name, func(name string, i int) bool { return name[i] == '$' })
			if other, taken := origin[escaped]; taken || strings.Contains(escaped, "$") {
				t.Fatalf("%q becomes %q, as does %q", name, escaped, other)
			}
			origin[escaped], names = name, append(names, name)
		}
	}
}
