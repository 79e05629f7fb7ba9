package talos

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestJobsThatHangGiveUpTheirPlacesWithinABound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &workerPool{places: 2, slowAfter: time.Second, group: &sync.WaitGroup{}}
		release := make(chan struct{})
		var begun atomic.Int32
		for range 100 {
			l.submit(func() { begun.Add(1); <-release })
		}
		for _, c := range []struct {
			after time.Duration
			want  int32
		}{{0, 2}, {time.Second, 4}, {time.Hour, 2 + 2*waitersPerPlace}} {
			time.Sleep(c.after)
			if synctest.Wait(); begun.Load() != c.want {
				t.Errorf("after %s more, %d jobs have begun, want %d", c.after, begun.Load(), c.want)
			}
		}
		close(release)
		if l.group.Wait(); begun.Load() != 100 || l.running != 0 || l.waiting != 0 {
			t.Errorf("%d ran, and %d places are still taken", begun.Load(), l.running+l.waiting)
		}
	})
}

func TestPollsAreSpreadAndThenKeepTheirPlace(t *testing.T) {
	const period = 30 * time.Second
	epoch := time.Now()
	seconds := map[int]bool{}
	for range 1000 {
		second := next(time.Time{}, epoch, period)
		if !second.After(epoch) || second.Sub(epoch) > period || next(second, second.Add(time.Second), period).Sub(second) != period {
			t.Fatalf("the second poll is at %s", second)
		}
		seconds[second.Second()] = true
	}
	if len(seconds) < 20 {
		t.Errorf("polls fall in only %d seconds of the period", len(seconds))
	}
}
