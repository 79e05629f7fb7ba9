package bundle

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/bundle/archive"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// objects gathers the Kubernetes objects of a bundle or a dump.
type objects struct {
	saved *kube.Saved
	logs  podLogs
	// latest is the newest time in any of them.
	latest time.Time
	// hasPods is set once there was one in kube-system.
	hasPods bool
	damage  []error
}

func newObjects() *objects { return &objects{saved: kube.NewSaved(), logs: podLogs{}} }

// read returns only the errors that end all reading. The rest are damage.
func (o *objects) read(name string, r io.Reader) error {
	err := (&listReader{item: o.add, log: o.logs.writer}).read(r)
	if err == nil {
		return nil
	}
	if err = fmt.Errorf("%s: %w", name, err); errors.Is(err, archive.ErrLimit) {
		return err
	}
	o.damage = append(o.damage, err)
	return nil
}

// errMalformed stands in for the parser's error, which quotes what it stumbles on.
var errMalformed = errors.New("an object in it is malformed")

func (o *objects) add(text []byte, isJSON bool) (err error) {
	if !isJSON {
		if text, err = kubeyaml.YAMLToJSON(text); err != nil {
			return errMalformed
		}
	}
	object := kindOf(text)
	if object == nil {
		return nil
	}
	if json.Unmarshal(text, object) != nil {
		return errMalformed
	}
	switch object := object.(type) {
	case *corev1.Node:
		for _, condition := range object.Status.Conditions {
			o.observe(condition.LastHeartbeatTime.Time, condition.LastTransitionTime.Time)
		}
	case *corev1.Event:
		o.observe(object.LastTimestamp.Time, object.CreationTimestamp.Time)
	case *corev1.Pod:
		health := state.HealthOf(&object.Status)
		o.observe(health.Since, health.LastExit.At)
		o.logs.expect(object, health)
		o.hasPods = o.hasPods || object.Namespace == metav1.NamespaceSystem
	}
	o.saved.Add(object)
	return nil
}

func (o *objects) observe(times ...time.Time) {
	for _, at := range times {
		if at.After(o.latest) {
			o.latest = at
		}
	}
}

// kindOf returns an empty object to decode an item into, or nil. It goes by the
// fields, since an item has no kind, and in YAML that of its list comes after it.
func kindOf(item []byte) metav1.Object {
	var has struct {
		InvolvedObject *struct{}
		Spec           struct{ Containers, Strategy, UpdateStrategy json.RawMessage }
		Status         struct{ NodeInfo *struct{} }
	}
	_ = json.Unmarshal(item, &has)
	switch {
	case has.Status.NodeInfo != nil:
		return &corev1.Node{}
	case has.InvolvedObject != nil:
		return &corev1.Event{}
	case has.Spec.Containers != nil:
		return &corev1.Pod{}
	case has.Spec.Strategy != nil:
		return &appsv1.Deployment{}
	case has.Spec.UpdateStrategy != nil:
		return &appsv1.DaemonSet{}
	}
	return nil
}

// state returns nil without Nodes. A list that lacks some of its items would
// show faults that are not there, so after damage only the Nodes count.
func (o *objects) state(isDump bool) *state.Kubernetes {
	k := o.saved.State(isDump)
	if len(k.Nodes.Data) == 0 {
		return nil
	}
	for _, input := range state.KubeInputs {
		k.Freshness(input).SetErr(ErrNotSaved)
	}
	k.Nodes.SetErr(nil)
	k.PodLogs = state.Logs{}
	if o.hasPods && !slices.ContainsFunc(o.damage, func(err error) bool { return !errors.Is(err, errLogCutOff) }) {
		for _, input := range []state.Input{state.MirrorPods, state.Kubeadm, state.AddonPods, state.Workloads, state.StuckPods, state.SandboxEvents} {
			k.Freshness(input).SetErr(nil)
		}
	}
	return k
}

// readFile has all errors count as damage.
func (o *objects) readFile(file archive.File) {
	if err := readFile(file, func(r io.Reader) error { return o.read(file.Name, r) }); err != nil {
		o.damage = append(o.damage, err)
	}
}
