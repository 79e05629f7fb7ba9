package kube

import (
	"context"
	"io"
	"net/http"
	"path"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A pod that loses its sandbox while the kubelet keeps running also keeps its
// IP, so only an event points to it. Its own status then decides.

const (
	// maxConfirmed is as many as can be read again in time at checksPerInterval.
	maxConfirmed      = 50
	checksPerInterval = 30
	// recentFailure is thrice the silence that a kubelet's spam filter imposes.
	recentFailure = 15 * time.Minute
)

type confirmedPod struct {
	*stuckPod
	// at is when its status last showed it stuck.
	at time.Time
}

func (s *Source) keepConfirming(ctx context.Context) {
	s.keepRunning(ctx, errands{burst: checksPerInterval, perInterval: checksPerInterval, due: s.checksDue, firstDone: &s.stuck.firstChecksDone})
}

func (s *Source) isRecent(f *podFailure, now time.Time) bool {
	return s.clusterTime(now).Sub(f.at) < recentFailure
}

func (s *Source) checksDue(now time.Time, offer func(errand)) {
	t, interval := &s.stuck, 2*s.options.ProbeInterval
	check := func(node string, key objectKey, uid string) {
		offer(errand{node, func(ctx context.Context, current *session) error { return s.confirm(ctx, current, key, uid) }})
	}
	for key, pod := range t.confirmed {
		if age := now.Sub(pod.at); age > 6*interval {
			delete(t.confirmed, key)
			t.revision++
		} else if age > interval {
			check(pod.node, key, pod.uid)
		}
	}
	if len(t.confirmed) >= maxConfirmed {
		return
	}
	for uid, f := range s.sandboxes.pods {
		// The pod's own watch may be about to bring it.
		early := t.firstChecksDone && now.Sub(f.seen) < s.options.tick()
		if f.seen.After(f.checkedAt) && now.Sub(f.checkedAt) > interval && !early && t.find(f.pod, uid) == nil && s.isRecent(f, now) {
			check(f.kind.node, f.pod, uid)
		}
	}
}

func (s *Source) confirm(ctx context.Context, current *session, key objectKey, uid string) error {
	asked := time.Now()
	var pod corev1.Pod
	r := request{verb: verbGet, path: path.Join(podsResource.path(key.namespace), key.name), accept: acceptProtobuf, timeout: s.options.Timeout}
	err := s.callOn(ctx, current, r, func(body io.Reader, format format) error {
		data, err := io.ReadAll(io.LimitReader(body, maxObjectBytes))
		if err != nil {
			return err
		}
		return format.decode(data, &pod)
	})
	if err != nil && statusCode(err) != http.StatusNotFound {
		return failure("get pod", err)
	}
	stuck := slimStuckPod(&pod)
	s.locked(func() {
		t := &s.stuck
		if f := s.sandboxes.pods[uid]; f != nil {
			f.checkedAt = asked
		}
		if old := t.confirmed[key]; old != nil && old.uid == uid {
			delete(t.confirmed, key)
			t.revision++
		}
		if stuck != nil && stuck.uid == uid && s.failureOf(stuck) != nil && len(t.confirmed) < maxConfirmed {
			t.confirmed[key] = &confirmedPod{stuck, asked}
			t.revision++
		}
	})
	return nil
}
