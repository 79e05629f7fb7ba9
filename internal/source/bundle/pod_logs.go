package bundle

import (
	"bytes"
	"cmp"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/logs"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const (
	podLogBytes = 128 << 10
	// maxPodLogs bounds the memory. Pods that fail on many nodes mostly do so for one reason.
	maxPodLogs = 200
)

// podLogs holds the ends of the logs in a dump that a check may ask for, by pod
// and container. A dump may come from a pipe, so there is no way back to them.
type podLogs map[string]map[string]*tail

// expect picks the system pods that are not well, and etcd, whose faults may not show in its status.
func (p podLogs) expect(pod *corev1.Pod, health state.PodHealth) {
	wanted := !health.Ready && health.Phase != corev1.PodSucceeded || pod.Labels["component"] == state.EtcdService
	if wanted && pod.Namespace == metav1.NamespaceSystem && (len(p) < maxPodLogs || pod.Labels["tier"] == "control-plane" && len(p) < 2*maxPodLogs) {
		p[pod.Name] = map[string]*tail{cmp.Or(health.Container, state.EtcdService): nil}
		for _, container := range pod.Spec.Containers[:min(len(pod.Spec.Containers), 1)] {
			p[pod.Name][container.Name] = nil
		}
	}
}

func (p podLogs) expects(namespace, pod string) bool {
	return namespace == metav1.NamespaceSystem && p[pod] != nil
}

func (p podLogs) writer(namespace, pod, container string) io.Writer {
	if _, wanted := p[pod][container]; !wanted || !p.expects(namespace, pod) {
		return io.Discard
	}
	p[pod][container] = &tail{limit: podLogBytes}
	return p[pod][container]
}

// read has one log for both kinds of request: of a container that waits to be
// restarted, kubectl gives that of its last run.
func (p podLogs) read(request state.LogRequest) ([]cause.Line, error) {
	log := p[request.Log.Pod][request.Log.Name]
	if log == nil || bytes.HasPrefix(log.data, []byte("Request log error:")) || bytes.HasPrefix(log.data, []byte("Create log request error:")) {
		return nil, ErrNotSaved
	}
	kept, err := logs.Scan(bytes.NewReader(log.data), time.Time{}, request.Query)
	return kept[request.Query], err
}
