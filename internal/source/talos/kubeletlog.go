package talos

import (
	"bytes"
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const (
	// kubeletWindow holds several of a kubelet's retries, which come at most
	// 90 s apart.
	kubeletWindow = 5 * time.Minute
	// sandboxTail is enough where only stuck pods need a cause, since each logs
	// its failure every few seconds.
	sandboxTail = 100
	// maxLoggedPods bounds each kind of failure, at more than a node's usual pods.
	maxLoggedPods = 128
)

type kubeletMemory struct {
	// cursor is zero unless the log has been read with no gap since its start.
	cursor logCursor
	log    state.KubeletLog
}

// kubeletReader holds the latest line about each pod, so that only those are
// classified.
type kubeletReader struct {
	mirrors, sandboxes map[state.PodKey]cause.KubeletLine
	rejection          *cause.KubeletLine
}

func (k *kubeletReader) restart() {
	*k = kubeletReader{mirrors: map[state.PodKey]cause.KubeletLine{}, sandboxes: map[state.PodKey]cause.KubeletLine{}}
}

func (k *kubeletReader) read(line []byte) time.Time {
	failure, found := cause.ParseKubeletLine(line)
	if failure.Time.IsZero() {
		failure.Time = kubeletTime(line, time.Now())
	}
	if !found || failure.Time.IsZero() {
		return failure.Time
	}
	switch failure.Kind {
	case cause.MirrorRefused:
		keepLatest(k.mirrors, failure)
	case cause.SandboxFailed:
		keepLatest(k.sandboxes, failure)
	case cause.StaticPodsRejected:
		k.rejection = &failure
	}
	return failure.Time
}

// kubeletTime reads the time that starts a line of JSON or of klog's text.
func kubeletTime(line []byte, now time.Time) time.Time {
	rest, isJSON := bytes.CutPrefix(atMost(line, 64), []byte(`{"ts":`))
	if !isJSON {
		return klogTime(line, now)
	}
	number, _, _ := bytes.Cut(rest, []byte{','})
	milliseconds, err := strconv.ParseFloat(string(number), 64)
	if err != nil || !(milliseconds > 1e11 && milliseconds < 1e14) {
		return time.Time{}
	}
	return time.UnixMilli(int64(milliseconds)).UTC()
}

// klogTime takes the year, which klog leaves out, from the local clock. That
// needs it to be right only to within a month.
func klogTime(line []byte, now time.Time) time.Time {
	const layout = "0102 15:04:05.000000"
	if len(line) <= len(layout) || strings.IndexByte("IWEF", line[0]) < 0 {
		return time.Time{}
	}
	at, err := time.Parse(layout, string(line[1:1+len(layout)]))
	if err != nil {
		return time.Time{}
	}
	latest := now.AddDate(0, 1, 0).UTC()
	if dated := at.AddDate(latest.Year(), 0, 0); !dated.After(latest) {
		return dated
	}
	return at.AddDate(latest.Year()-1, 0, 0)
}

func keepLatest(lines map[state.PodKey]cause.KubeletLine, line cause.KubeletLine) {
	if line.Name == "" {
		return
	}
	key := state.PodKey{Namespace: line.Namespace, Name: line.Name}
	if lines[key] = line; len(lines) <= maxLoggedPods {
		return
	}
	for other, held := range lines {
		if held.Time.Before(lines[key].Time) {
			key = other
		}
	}
	delete(lines, key)
}

// merge classifies the recent lines, and adds what is still recent of before.
func merge(before map[state.PodKey]state.LoggedFailure, lines map[state.PodKey]cause.KubeletLine, family cause.Family, since time.Time) map[state.PodKey]state.LoggedFailure {
	failures := map[state.PodKey]state.LoggedFailure{}
	for key, line := range lines {
		if line.Time.After(since) {
			clean := state.PodKey{Namespace: strings.Clone(redact.Name(key.Namespace)), Name: strings.Clone(redact.Name(key.Name))}
			failures[clean] = loggedFailure(line, cause.Classify(family, line.Error))
		}
	}
	for key, failure := range before {
		if _, newer := failures[key]; !newer && failure.At.After(since) && len(failures) < maxLoggedPods {
			failures[key] = failure
		}
	}
	return failures
}

func loggedFailure(line cause.KubeletLine, why finding.Cause) state.LoggedFailure {
	failure := state.LoggedFailure{Cause: why, Message: strings.Clone(redact.Text(line.Error)), At: line.Time}
	if line.Kind == cause.SandboxFailed {
		failure.Plugin = cause.Plugin(line.Error)
	}
	return failure
}

// readKubelet misses no line on a node with static pods, since a rejected list
// of them is logged only once. Elsewhere a short tail will do, which keeps a
// CNI outage on every node cheap.
func (m *logMemory) readKubelet(ctx context.Context, r *route, hasStaticPods bool) (state.KubeletLog, error) {
	var reader kubeletReader
	before, tail := m.kubelet, sandboxTail
	if hasStaticPods {
		if tail = before.cursor.tail; tail == 0 {
			tail = wholeLog
		}
	}
	span, err := readLog(ctx, r, "kubelet", tail, before.cursor, &reader)
	if err == nil && hasStaticPods && !span.reaches(before.cursor.newest) {
		span, err = readLog(ctx, r, "kubelet", wholeLog, before.cursor, &reader)
	}
	if err != nil {
		return state.KubeletLog{}, err
	}
	if m.clock.observe(span, before.cursor) {
		before.log = state.KubeletLog{RejectedPodList: before.log.RejectedPodList}
	}

	since := m.clock.now().Add(-kubeletWindow)
	log := state.KubeletLog{
		MirrorRefusals:  merge(before.log.MirrorRefusals, reader.mirrors, cause.MirrorMessage, since),
		SandboxFailures: merge(before.log.SandboxFailures, reader.sandboxes, cause.SandboxMessage, since),
		RejectedPodList: before.log.RejectedPodList,
	}
	if reader.rejection != nil {
		log.RejectedPodList = new(loggedFailure(*reader.rejection, finding.Other))
	}
	m.kubelet = kubeletMemory{log: log}
	if hasStaticPods {
		m.kubelet.cursor = span.cursor()
	}
	return log, nil
}

func (m kubeletMemory) everRead() bool {
	return m.log.MirrorRefusals != nil
}
