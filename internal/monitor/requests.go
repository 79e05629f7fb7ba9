package monitor

import (
	"hash/maphash"
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// hintCache tells the Talos source what Kubernetes knows. The hints are made
// again only when a Node or a mirror pod has changed.
type hintCache struct {
	nodes   []*state.KubeNode
	mirrors []*state.MirrorPod
	hints   []talos.KubeNode
}

var hintSeed = maphash.MakeSeed()

func (h *hintCache) requests(views *state.Kubernetes, report *check.Report) talos.Requests {
	requests := talos.Requests{NoKubernetes: views == nil, Logs: logRequests(report)}
	if views != nil {
		if !slices.Equal(h.nodes, views.Nodes.Data) || !slices.Equal(h.mirrors, views.MirrorPods.Data) {
			h.nodes, h.mirrors = views.Nodes.Data, views.MirrorPods.Data
			h.hints = nodeHints(h.nodes, h.mirrors)
		}
		requests.Nodes, requests.NodesFresh = h.hints, views.Nodes.Err() == nil
	}
	return requests
}

func podLogRequests(report *check.Report) (requests []state.LogRequest) {
	for _, result := range report.Results {
		requests = append(requests, result.PodLogs...)
	}
	return requests
}

func logRequests(report *check.Report) state.LogRequests {
	requests := state.LogRequests{}
	for _, result := range report.Results {
		for node, logs := range result.Logs {
			for _, request := range logs {
				requests.Add(node, request)
			}
		}
	}
	return requests
}

func nodeHints(nodes []*state.KubeNode, mirrors []*state.MirrorPod) []talos.KubeNode {
	type mirrorState struct {
		uid   string
		ready bool
	}
	type nodeState struct {
		ready, bootID, talosVersion string
		cordoned                    bool
		conditions                  int
		mirrors                     uint64
	}
	mirrorStates := map[string]uint64{}
	for _, mirror := range mirrors {
		mirrorStates[mirror.Node] += maphash.Comparable(hintSeed, mirrorState{mirror.UID, mirror.Health.Ready})
	}
	var hints []talos.KubeNode
	for _, node := range nodes {
		if node.TalosVersion != "" {
			seen := nodeState{string(node.Ready), node.BootID, node.TalosVersion, node.Cordoned, len(node.Conditions), mirrorStates[node.Name]}
			hints = append(hints, talos.KubeNode{
				Name: node.Name, Addresses: node.Addresses, ControlPlane: node.ControlPlane, State: maphash.Comparable(hintSeed, seen),
			})
		}
	}
	return hints
}

// locations tells the Kubernetes source what Talos knows.
func locations(views *state.Talos) kube.Locations {
	found := kube.Locations{ClusterEndpoint: views.ClusterEndpoint}
	for _, node := range views.Nodes {
		if node.ControlPlane && node.Named {
			found.ControlPlanes = append(found.ControlPlanes, kube.ControlPlane{Name: node.Name, Address: node.Address})
		}
	}
	return found
}
