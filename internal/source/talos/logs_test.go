package talos

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var epoch = time.Date(2031, 5, 6, 7, 0, 0, 0, time.UTC)

func TestLinesAreReassembledAndBounded(t *testing.T) {
	long := strings.Repeat("word ", 1<<18)
	text := "one\n\ntwo two\n" + long + "\nlast"
	for _, size := range []int{1, 3, 1024, len(text)} {
		var lines []string
		splitter := lineSplitter{each: func(line []byte) { lines = append(lines, string(line)) }}
		for chunk := range slices.Chunk([]byte(text), size) {
			splitter.write(chunk)
		}
		splitter.flush()
		want := []string{"one", "", "two two", long[:maxLineBytes/5*5-1], "last"}
		if !slices.Equal(lines, want) || cap(splitter.partial) > 2*maxLineBytes {
			t.Errorf("chunks of %d gave %d lines in a buffer of %d", size, len(lines), cap(splitter.partial))
		}
	}
}

func failureLine(controller string, second int) []byte {
	at := epoch.Add(time.Duration(second) * time.Second).Format("2006-01-02T15:04:05.000Z")
	return fmt.Appendf(nil, "%s \x1b[31mERROR\x1b[0m controller failed "+
		`{"component": "controller-runtime", "controller": %q, "error": "attempt at %d"}`, at, controller, second)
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
		reader.restart()
		for _, second := range c.errors {
			reader.read(failureLine("k8s.SomeController", second))
		}
		failures, count := reader.failures(epoch.Add(time.Duration(c.now)*time.Second)), 0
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

func TestWhatALogCanHoldIsBounded(t *testing.T) {
	var (
		controllers controllerReader
		kubelet     kubeletReader
	)
	controllers.restart()
	kubelet.restart()
	for i := range 1000 {
		controllers.read(failureLine(fmt.Sprintf("k8s.N%dController", i), 1))
		kubelet.read(fmt.Appendf(nil, `{"ts":%d.5,"msg":"Failed to create sandbox for pod","err":"no","pod":{"name":"p%d","namespace":"n"}}`,
			epoch.UnixMilli()+int64(i), i))
	}
	_, hasNewest := kubelet.sandboxes[state.PodKey{"n", "p999"}]
	if len(controllers.runs) != maxControllers || len(kubelet.sandboxes) != maxLoggedPods || !hasNewest {
		t.Errorf("kept %d controllers and %d pods", len(controllers.runs), len(kubelet.sandboxes))
	}
}

func TestTheNodesClock(t *testing.T) {
	clock := nodeClock{reading: epoch, takenAt: time.Now().Add(-time.Hour)}
	quiet := logSpan{newest: epoch}
	if clock.observe(quiet, quiet.cursor()) || clock.now().Sub(epoch) < time.Hour {
		t.Errorf("a quiet log stopped the clock at %s", clock.now())
	}
	earlier := logSpan{newest: epoch.Add(-time.Hour)}
	if !clock.observe(earlier, quiet.cursor()) || clock.now().After(epoch) {
		t.Errorf("a clock that was set back reads %s", clock.now())
	}
}

func TestKubeletTimes(t *testing.T) {
	newYear := time.Date(2031, 1, 1, 0, 2, 0, 0, time.UTC)
	for line, want := range map[string]time.Time{
		fmt.Sprintf(`{"ts":%d.25,"msg":"x"}`, epoch.UnixMilli()): epoch,
		`E1231 23:59:00.000000 7 kubelet.go:1] "x"`:              newYear.Add(-3 * time.Minute),
		`I0101 00:07:00.000000 7 kubelet.go:1] "x"`:              newYear.Add(5 * time.Minute),
		`{"ts":NaN,"msg":"x"}`:                                   {},
		"Flag --x has been deprecated":                           {},
	} {
		if got := kubeletTime([]byte(line), newYear); !got.Equal(want) {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}

func TestIgnoredControllersArePatterns(t *testing.T) {
	failures := []state.ControllerFailure{{Controller: "network.LinkSpecController"}}
	if anyHeeded(failures, []string{"network.*"}) || !anyHeeded(failures, []string{"k8s.*"}) {
		t.Error("a wildcard did not match as it should")
	}
}
