package sandbox

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/store"
)

// Pods is the resource of pods.
var Pods = client.NewResource[corev1.Pod]("", "pods")

// PodsQuery selects the scheduled pods that have no IP.
var PodsQuery = client.Query{Resource: Pods, Fields: "status.podIP=,spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"}

// PodSink is for the feed of PodsQuery.
func (t *Tracker) PodSink() store.Sink { return podSink{t} }

type podSink struct{ *Tracker }

func (t podSink) Relist() (add func(client.Object), commit func()) {
	began := time.Now()
	return t.Put, func() {
		t.locked(func() {
			for _, p := range t.pods {
				if p.selected && p.checkedAt.Before(began) {
					p.selected, p.checkedAt = false, began
				}
			}
			t.listed, t.view = nil, nil
		})
	}
}

func (t podSink) Put(o client.Object) {
	object := o.(*corev1.Pod)
	t.locked(func() {
		if p := t.setStatus(object); p != nil {
			p.selected = isStuck(object)
		}
	})
}

// Remove is also how a pod leaves the selector, with its last state before that.
func (t podSink) Remove(o client.Object) {
	t.locked(func() {
		if p := t.setStatus(o.(*corev1.Pod)); p != nil {
			p.selected = false
		}
	})
}
