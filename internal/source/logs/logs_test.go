package logs

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var epoch = time.Date(2031, 5, 6, 7, 0, 0, 0, time.UTC)

func TestLinesAreReassembledAndBounded(t *testing.T) {
	long := strings.Repeat("word ", 1<<18)
	text := "one\n\ntwo two\n" + long + "\nlast"
	for _, size := range []int{1, 3, 1024, len(text)} {
		var lines []string
		splitter := lineWriter{each: func(line []byte) { lines = append(lines, string(line)) }}
		for chunk := range slices.Chunk([]byte(text), size) {
			_, _ = splitter.Write(chunk)
		}
		splitter.flush()
		want := []string{"one", "", "two two", long[:maxLineBytes/5*5-1], "last"}
		if !slices.Equal(lines, want) || cap(splitter.partial) > 2*maxLineBytes {
			t.Errorf("chunks of %d gave %d lines in a buffer of %d", size, len(lines), cap(splitter.partial))
		}
	}
}

func TestTimesOfLines(t *testing.T) {
	newYear := time.Date(2031, 1, 1, 0, 2, 0, 0, time.UTC)
	for line, want := range map[string]time.Time{
		fmt.Sprintf(`{"ts":%d.25,"msg":"x"}`, epoch.UnixMilli()):        epoch,
		`E1231 23:59:00.000000 7 kubelet.go:1] "x"`:                     newYear.Add(-3 * time.Minute),
		`I0101 00:07:00.000000 7 kubelet.go:1] "x"`:                     newYear.Add(5 * time.Minute),
		`{"ts":NaN,"msg":"x"}`:                                          {},
		`{"level":"warn","ts":"2031-05-06T07:00:00.000000Z","msg":"x"}`: epoch,
		"2031-05-06T07:00:00Z stderr F E0101 00:07:00.000000 x":         epoch,
		"Flag --x has been deprecated":                                  {},
	} {
		if got := timeOf([]byte(line), newYear); !got.Equal(want) {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}

// fakeLog records how many lines each read asked for.
type fakeLog struct {
	lines []string
	asked []int
}

func (l *fakeLog) add(at time.Time, count int, text string) {
	for i := range count {
		l.lines = append(l.lines, fmt.Sprintf("%s %s\n", at.Add(time.Duration(i)*time.Microsecond).Format(time.RFC3339Nano), text))
	}
}

func (l *fakeLog) open(lines int, w io.Writer) error {
	l.asked = append(l.asked, lines)
	_, err := io.WriteString(w, strings.Join(l.lines[max(len(l.lines)-lines, 0):], ""))
	return err
}

// matching keeps every line that has a word, by the line's last word.
func matching(word string) func([]byte) (cause.Line, bool) {
	return func(line []byte) (cause.Line, bool) {
		fields := strings.Fields(string(line))
		return cause.Line{Cause: finding.Other, Subject: fields[len(fields)-1], Message: string(line)}, slices.Contains(fields, word)
	}
}

func TestAFollowerCountsEachLineOnceAndMissesNone(t *testing.T) {
	var (
		log      fakeLog
		follower Follower
		clock    Clock
	)
	query := &state.LogQuery{Match: matching("bad"), Lines: state.WholeLog}
	for i, step := range []struct {
		bad, noise, count int
		asked             []int
	}{
		{1, 500, 1, []int{state.WholeLog}},
		{2, 5, 3, []int{minTail}},
		{0, 0, 3, []int{minTail + 14}},
		{1, 500, 4, []int{minTail, state.WholeLog}},
	} {
		at := epoch.Add(time.Duration(i) * time.Minute)
		log.add(at, step.bad, "bad disk")
		log.add(at, step.noise, "noise")
		log.asked = nil
		var err error
		follower, err = follower.Follow(log.open, &clock, query)
		if kept := follower.Kept[query]; err != nil || len(kept) != 1 || kept[0].Count != step.count || !kept[0].First.Equal(epoch) || !slices.Equal(log.asked, step.asked) {
			t.Fatalf("step %d: kept %+v after asking for %v: %v", i, kept, log.asked, err)
		}
	}

	later := &state.LogQuery{Match: matching("noise")}
	log.asked = nil
	follower, _ = follower.Follow(log.open, &clock, query, later)
	if len(log.asked) != 1 || follower.Kept[query][0].Count != 4 || follower.Kept[later][0].Count != 1005 {
		t.Errorf("with a further query, kept %+v after asking for %v", follower.Kept, log.asked)
	}
}

func TestAWindowGoesByTheNodesClock(t *testing.T) {
	var log fakeLog
	query := &state.LogQuery{Match: matching("bad"), Window: 5 * time.Minute}
	log.add(epoch, 1, "bad old")
	log.add(epoch.Add(time.Hour), 1, "bad new")
	clock := Clock{}
	follower, _ := Follower{}.Follow(log.open, &clock, query)
	if kept := follower.Kept[query]; len(kept) != 1 || kept[0].Subject != "new" {
		t.Fatalf("kept %+v", kept)
	}

	later := Clock{reading: clock.reading, takenAt: time.Now().Add(-time.Hour)}
	if quiet, _ := follower.Follow(log.open, &later, query); len(quiet.Kept[query]) > 0 {
		t.Errorf("a quiet log stopped the clock at %s", later.Now())
	}
	log.add(epoch.Add(-time.Hour), 1, "bad stepped")
	follower, _ = follower.Follow(log.open, &clock, query)
	if kept := follower.Kept[query]; len(kept) != 1 || kept[0].Subject != "stepped" {
		t.Errorf("after the clock was set back, kept %+v", kept)
	}
}

func TestWhatIsKeptIsFewRedactedAndClassified(t *testing.T) {
	var text strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&text, `{"ts":%d.5,"msg":"Failed to create sandbox for pod","err":"open /run/flannel/subnet.env: no such file or directory, password=hunter2","pod":{"name":"p%d","namespace":"n"}}`+"\n",
			epoch.UnixMilli()+int64(i), i)
	}
	query := &state.LogQuery{Match: cause.SandboxFailed.Match, Keep: state.KeepLatest(8)}
	kept, err := Scan(strings.NewReader(text.String()), epoch, query)
	if err != nil || len(kept[query]) != 8 {
		t.Fatalf("kept %d: %v", len(kept[query]), err)
	}
	if last := kept[query][7]; last.Subject != "n/p999" || last.Cause == "" || last.Cause == finding.Other || strings.Contains(last.Message, "hunter2") {
		t.Errorf("got %+v", last)
	}
}
