package state

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// WorkloadsOf returns the DaemonSets or Deployments of an add-on.
func (c *Cluster) WorkloadsOf(addon Addon) []*Workload {
	var workloads []*Workload
	for _, workload := range c.Kube.Workloads.Data {
		if workload.Addon == addon {
			workloads = append(workloads, workload)
		}
	}
	return workloads
}

// LivePodsOf leaves out the pods that are over, such as those that a node's
// shutdown leaves behind, and those that only share a label with the add-on.
func (c *Cluster) LivePodsOf(addon Addon) []*AddonPod {
	var (
		pods       []*AddonPod
		namespaces []string
	)
	for _, workload := range c.WorkloadsOf(addon) {
		namespaces = append(namespaces, workload.Namespace)
	}
	for _, pod := range c.Kube.AddonPods.Data {
		if pod.Addon == addon && slices.Contains(namespaces, pod.Namespace) &&
			!pod.Deleting && pod.Health.Phase != corev1.PodFailed && pod.Health.Phase != corev1.PodSucceeded {
			pods = append(pods, pod)
		}
	}
	return pods
}
