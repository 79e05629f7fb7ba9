package read

import (
	"fmt"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var epoch = time.Date(2031, 5, 6, 7, 0, 0, 0, time.UTC)

func failureLine(controller string, second int) ([]byte, time.Time) {
	at := epoch.Add(time.Duration(second) * time.Second)
	return fmt.Appendf(nil, "%s \x1b[31mERROR\x1b[0m controller failed "+
		`{"component": "controller-runtime", "controller": %q, "error": "attempt at %d"}`, at.Format("2006-01-02T15:04:05.000Z"), controller, second), at
}

func TestWhenARunOfErrorsEnds(t *testing.T) {
	for name, c := range map[string]struct {
		errors []int
		now    int
		count  int
	}{
		"a blip, just now":              {[]int{0, 1, 2}, 20, 3},
		"a blip ends quickly":           {[]int{0, 1, 2}, 40, 0},
		"a growing back-off":            {[]int{0, 1, 2, 4, 7, 13, 20, 38, 52, 94, 120, 208}, 300, 12},
		"the longest back-off":          {[]int{0, 90, 180}, 300, 3},
		"well past the longest":         {[]int{0, 90, 180}, 370, 0},
		"one error after noise at boot": {[]int{0, 1, 2, 4, 8, 150}, 155, 1},
		"a second run":                  {[]int{0, 60, 120, 600, 660}, 670, 2},
	} {
		var reader controllerReader
		reader.Restart()
		for _, second := range c.errors {
			reader.Add(failureLine("k8s.SomeController", second))
		}
		failures, count := reader.failures(epoch.Add(time.Duration(c.now)*time.Second), (&Job{Node: &state.TalosNode{}}).ignores), 0
		for _, f := range failures {
			if count = f.Count; f.Message != fmt.Sprint("attempt at ", c.errors[len(c.errors)-1]) || f.Cause != finding.Other {
				t.Errorf("%s: got %+v", name, f)
			}
		}
		if count != c.count {
			t.Errorf("%s: got a run of %d, want %d", name, count, c.count)
		}
	}
}

func TestControllersAreBoundedAndIgnoredByPattern(t *testing.T) {
	for pattern, heeded := range map[string]bool{"k8s.*": false, "network.*": true} {
		var reader controllerReader
		reader.Restart()
		for i := range 1000 {
			reader.Add(failureLine(fmt.Sprintf("k8s.N%dController", i), 1))
		}
		if failures := reader.failures(epoch.Add(time.Second), (&Job{Node: &state.TalosNode{}, IgnoredControllers: []string{pattern}}).ignores); len(failures) != maxControllers || anyHeeded(failures) != heeded {
			t.Errorf("%s: kept %d, of which the first is %+v", pattern, len(failures), failures[0])
		}
	}
}
