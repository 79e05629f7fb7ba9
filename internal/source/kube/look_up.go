package kube

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const (
	// lookUpAge is a little under the age at which a stuck pod is reported.
	lookUpAge = 25 * time.Second
	// fewStuckPods is how many pods can be stuck before it is plainly an
	// outage, and no use asking whether each has got past its failure.
	fewStuckPods = 100
)

// A lookUp is what a pod's own events showed.
type lookUp struct {
	wait state.Wait
	// at is the time of the event that showed it.
	at    time.Time
	asked int
	next  time.Time
}

// keepLookingUp is sparing, since each list scans a namespace's events in etcd.
func (s *Source) keepLookingUp(ctx context.Context) {
	s.keepRunning(ctx, errands{burst: 20, perInterval: 5, due: s.lookUpsDue, firstDone: &s.stuck.firstLookUpsDone})
}

func (s *Source) lookUpsDue(now time.Time, offer func(errand)) {
	t, oldEnough := &s.stuck, s.clusterTime(now).Add(-lookUpAge)
	var repeats []errand
	for _, pod := range t.selected.rows {
		if pod.since.IsZero() || pod.since.After(oldEnough) {
			continue
		}
		f, previous := s.failureOf(pod), t.lookUps[pod.uid]
		if f == nil && pod.hostNetwork || f != nil && (len(t.selected.rows) > fewStuckPods || f.at.After(oldEnough)) {
			continue
		}
		ask := errand{pod.node, func(ctx context.Context, current *session) error { return s.lookUp(ctx, current, pod) }}
		switch {
		case previous == nil && f == nil:
			offer(ask)
		case previous == nil || now.After(previous.next):
			repeats = append(repeats, ask)
		}
	}
	for _, ask := range repeats {
		offer(ask)
	}
}

func (s *Source) lookUp(ctx context.Context, current *session, pod *stuckPod) error {
	q := query{resource: eventsResource, namespace: pod.key.namespace, fields: fields.OneTermEqualSelector("involvedObject.uid", pod.uid).String()}
	shown := lookUp{wait: state.NothingShown}
	bounded, cancel := context.WithTimeout(ctx, 2*s.options.Timeout)
	defer cancel()
	_, err := listPages(bounded, s, current, &q, func(event *corev1.Event) { shown.consider(event, pod.since) }, func() {})
	if err != nil {
		return q.failure(verbList, err)
	}
	s.locked(func() {
		if latest := s.stuck.find(pod.key, pod.uid); latest == nil || !latest.since.Equal(pod.since) {
			return
		}
		if previous := s.stuck.lookUps[pod.uid]; previous != nil {
			// A pull can outlast the event that announced it.
			if shown.at.Before(previous.at) {
				shown = *previous
			}
			shown.asked = previous.asked + 1
		}
		shown.next = time.Now().Add(doubled(6*s.options.ProbeInterval, shown.asked, 180*s.options.ProbeInterval))
		s.stuck.lookUps[pod.uid] = &shown
		s.stuck.revision++
	})
	return nil
}

// consider lets the latest telling event decide. The kubelet mounts volumes,
// makes the sandbox and pulls images in that order, so an attempt at the
// sandbox ends an earlier wait for a volume.
func (l *lookUp) consider(event *corev1.Event, since time.Time) {
	wait, at := waitShownBy(event), eventTime(event)
	if wait == state.NotLookedUp || at.Add(statusLag).Before(since) {
		return
	}
	// Times are in whole seconds, and a tie goes against blaming the sandbox.
	if at.After(l.at) || at.Equal(l.at) && wait != state.NothingShown && (l.wait == state.NothingShown || l.wait == state.WaitsForSandbox) {
		l.wait, l.at = wait, at
	}
}

// waitShownBy returns NotLookedUp for an event that says nothing either way.
func waitShownBy(event *corev1.Event) state.Wait {
	switch event.Reason {
	case "SandboxChanged", sandboxFailed:
		return state.WaitsForSandbox
	case "NetworkNotReady":
		// The Node's own condition says whether that is still so.
		return state.NothingShown
	case "FailedMount", "FailedAttachVolume", "FailedMapVolume", "FileSystemResizeFailed":
		return state.WaitsForVolume
	case "Pulling", "Pulled", "ErrImageNeverPull", "InspectFailed":
		return state.WaitsForImage
	case "Failed", "BackOff":
		if strings.Contains(strings.ToLower(event.Message), "image") {
			return state.WaitsForImage
		}
		return state.WaitsForOther
	case "Created", "Started", "FailedCreatePodContainer", "FailedPrepareDynamicResources", "FailedMakePodDataDirectories":
		return state.WaitsForOther
	}
	return state.NotLookedUp
}
