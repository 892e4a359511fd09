package coalesce_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockstep-sql/lockstep/internal/coalesce"
)

func TestCallersShareAFlushAndKeepTheirOwnErrors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sizes []int
		odd := errors.New("odd")
		group := coalesce.Group[int, int]{Weight: func(int) int { return 1 }, MaxWeight: 4}
		group.Flush = func(_ context.Context, calls []*coalesce.Call[int, int]) {
			sizes = append(sizes, len(calls))
			time.Sleep(time.Second)
			for _, call := range calls {
				if call.Out = call.In * 10; call.In%2 == 1 {
					call.Err = odd
				}
			}
		}
		var wg sync.WaitGroup
		for i := range 7 {
			wg.Go(func() {
				if out, err := group.Do(t.Context(), i); out != i*10 || errors.Is(err, odd) != (i%2 == 1) {
					t.Errorf("call %d got %d, %v", i, out, err)
				}
			})
			synctest.Wait()
		}
		wg.Wait()
		if !slices.Equal(sizes, []int{1, 4, 2}) {
			t.Errorf("the flushes held %v calls", sizes)
		}
	})
}

func TestOneCallerGivingUpLeavesTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		group := coalesce.Group[int, int]{Flush: func(ctx context.Context, calls []*coalesce.Call[int, int]) {
			time.Sleep(time.Second)
			for _, call := range calls {
				call.Err = ctx.Err()
			}
		}}
		var wg sync.WaitGroup
		for _, patience := range []time.Duration{time.Hour, 1500 * time.Millisecond, time.Hour} {
			wg.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				if _, err := group.Do(ctx, 0); (err == nil) != (patience == time.Hour) {
					t.Errorf("with %v to spare: %v", patience, err)
				}
			})
			synctest.Wait()
		}
		wg.Wait()
	})
}
