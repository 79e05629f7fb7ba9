package kube

import (
	"bytes"
	"net/netip"
	"slices"
	"strings"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/store"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var nodeResource = client.NewResource[corev1.Node]("", "nodes")

func readNodes(in *input) {
	in.watch(client.Query{Resource: nodeResource}, store.Into(&in.nodes, slimNode))
	in.fill = func(k *state.Kubernetes) { k.Nodes.Data = in.nodes.Rows() }
	in.nodes.Replacing = func(old, updated *state.KubeNode) {
		switch {
		case !updated.Cordoned:
		// A manager's time moves whenever it changes any of its fields.
		case old != nil && old.Cordoned && old.Created.Equal(updated.Created):
			updated.CordonedSince = old.CordonedSince
		case updated.CordonedSince.IsZero():
			updated.CordonedSince = in.router.ClusterTime(time.Now())
		}
	}
}

func slimNode(node *corev1.Node) *state.KubeNode {
	_, controlPlane := node.Labels["node-role.kubernetes.io/control-plane"]
	_, master := node.Labels["node-role.kubernetes.io/master"]
	info := &node.Status.NodeInfo
	slim := &state.KubeNode{
		Name:           node.Name,
		Created:        node.CreationTimestamp.Time,
		Labels:         shareLabels(node.Labels),
		Taints:         node.Spec.Taints,
		ControlPlane:   controlPlane || master,
		KubeletVersion: redact.Name(info.KubeletVersion),
		BootID:         redact.Name(info.BootID),
		SystemUUID:     redact.Name(strings.ToLower(info.SystemUUID)),
		Virtual:        isVirtual(node),
		Ready:          corev1.ConditionUnknown,
		ReadySince:     node.CreationTimestamp.Time,
		Cordoned:       node.Spec.Unschedulable,
	}
	slim.TalosEdition, slim.TalosVersion = talosRelease(info.OSImage)
	for _, kind := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP} {
		for _, address := range node.Status.Addresses {
			if ip, err := netip.ParseAddr(address.Address); err == nil && ip.Zone() == "" && address.Type == kind {
				slim.Addresses = append(slim.Addresses, address.Address)
			}
		}
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			slim.Ready, slim.ReadySince = condition.Status, condition.LastTransitionTime.Time
			slim.ReadyMessage = redact.Text(condition.Message)
		} else if condition.Status == corev1.ConditionTrue {
			slim.Conditions = append(slim.Conditions, state.NodeCondition{
				Type:   corev1.NodeConditionType(redact.Name(string(condition.Type))),
				Reason: redact.Name(condition.Reason), Message: redact.Text(condition.Message), Since: condition.LastTransitionTime.Time,
			})
		}
	}
	if slim.Cordoned {
		slim.CordonedSince = cordonedSince(node)
	}
	return slim
}

// shareLabels saves a copy of the text that Nodes repeat. With no handle kept, a
// copy is shared only until the next collection, which is enough for a list.
func shareLabels(labels map[string]string) map[string]string {
	shared := make(map[string]string, len(labels))
	for key, value := range labels {
		shared[unique.Make(key).Value()] = unique.Make(value).Value()
	}
	return shared
}

// isVirtual goes by the label, the taint or the version that virtual-kubelet
// and the providers built on it give their Nodes.
func isVirtual(node *corev1.Node) bool {
	return node.Labels["type"] == "virtual-kubelet" || node.Labels["liqo.io/type"] == "virtual-node" ||
		strings.Contains(node.Status.NodeInfo.KubeletVersion, "-vk-") ||
		slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return strings.HasPrefix(taint.Key, "virtual-kubelet.io/") })
}

// talosRelease reads an osImage such as "Talos (v1.12.6)" or "Talos Enterprise (v1.13.2)".
func talosRelease(osImage string) (edition, version string) {
	edition, version, found := strings.Cut(osImage, " (")
	if !found || !strings.HasPrefix(edition+" ", "Talos ") {
		return "", ""
	}
	version, _, _ = strings.Cut(version, ")")
	return unique.Make(redact.Name(edition)).Value(), redact.Name(strings.Clone(version))
}

func cordonedSince(node *corev1.Node) time.Time {
	for _, taint := range node.Spec.Taints {
		if taint.Key == corev1.TaintNodeUnschedulable && taint.TimeAdded != nil {
			return taint.TimeAdded.Time
		}
	}
	for _, entry := range node.ManagedFields {
		if entry.Time != nil && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:unschedulable"`)) {
			return entry.Time.Time
		}
	}
	return time.Time{}
}
