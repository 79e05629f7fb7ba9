package talos

import (
	"slices"
	"testing"
	"time"
)

func TestThePreviousRaftIndexIsAnIntervalOld(t *testing.T) {
	var progress etcdProgress
	var got []uint64
	for _, second := range []uint64{1, 2, 31, 32, 33, 70} {
		got = append(got, progress.sample(second, time.Time{}.Add(time.Duration(second)*time.Second), 30*time.Second))
	}
	if want := []uint64{0, 0, 1, 2, 2, 33}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
