package bundle

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/host"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/read"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const errNoFolder = state.Unavailable("the bundle has no folder for it")

// knownNodes returns the cluster's machines as Kubernetes has them, or else discovery.
func (s *Snapshot) knownNodes() (known []*state.TalosNode) {
	if s.Kube != nil {
		for _, n := range s.Kube.Nodes.Data {
			if n.TalosVersion != "" {
				known = append(known, &state.TalosNode{Name: n.Name, Named: true, Addresses: host.Append(nil, n.Addresses...), ControlPlane: n.ControlPlane})
			}
		}
		return known
	}
	members, _ := read.Members(s.nodes[0])
	for _, m := range members {
		known = append(known, &state.TalosNode{Name: m.Name, Named: true, Hostname: m.Hostname, Addresses: m.Addresses, ControlPlane: read.IsControlPlane(m.Type)})
	}
	return known
}

// addAbsent lists the machines that have no folder. One may have been left out
// for any reason, so it is down only if two signs agree: it has stopped reporting,
// and a control plane has just failed to reach it.
func (s *Snapshot) addAbsent(known []*state.TalosNode) {
	var apiServers, peers []string
	failedDials := map[string]error{}
	for _, n := range s.nodes {
		apiServers = host.Append(apiServers, n.self.APIServers...)
		if !n.view.ControlPlane {
			continue
		}
		for _, id := range []string{"apid", state.EtcdService} {
			for _, line := range n.scan(state.ServiceLog(id), dials) {
				failedDials[line.Subject] = fmt.Errorf("%s on %s cannot reach it: %s", id, n.view.Name, line.Message)
				if id == state.EtcdService {
					peers = host.Append(peers, line.Subject)
				}
			}
		}
	}
	if s.Kube == nil {
		// A control plane that has stopped drops out of the API servers, and its peers go on calling it.
		for _, address := range slices.Concat(apiServers, peers) {
			known = append(known, &state.TalosNode{Name: address, Addresses: []string{address}, ControlPlane: true})
		}
	}
	for _, n := range known {
		if slices.ContainsFunc(s.Talos.Nodes, func(other *state.TalosNode) bool {
			return other.Name == n.Name || !n.Named && host.Overlap(other.Addresses, n.Addresses)
		}) {
			continue
		}
		n.Address, n.Err = cmp.Or(n.Addresses...), errNoFolder
		for _, address := range n.Addresses {
			if err := failedDials[address]; err != nil && s.hasStopped(n, apiServers) {
				n.Liveness, n.Err = state.Down, err
				for _, peer := range s.nodes {
					if n.ControlPlane && n.Etcd.MemberID == 0 {
						n.Etcd.MemberID = peer.loggedID(peerIDs, address)
					}
				}
			}
		}
		s.Talos.Nodes = append(s.Talos.Nodes, n)
	}
}

func (s *Snapshot) hasStopped(n *state.TalosNode, apiServers []string) bool {
	if s.Kube == nil {
		// Without quorum that list stays as it was, and the loss of quorum is the sign.
		return n.ControlPlane && (!host.Overlap(n.Addresses, apiServers) || !slices.ContainsFunc(s.nodes, (*node).hasHealthyEtcd))
	}
	return slices.ContainsFunc(s.Kube.Nodes.Data, func(k *state.KubeNode) bool { return k.Name == n.Name && k.Ready != corev1.ConditionTrue })
}

func (n *node) hasHealthyEtcd() bool {
	return slices.ContainsFunc(n.view.Services.Data, func(s state.Service) bool { return s.ID == state.EtcdService && s.Healthy })
}

var dials = &state.LogQuery{Match: matchFailedDial, Keep: state.KeepLatest(128), Lines: state.WholeLog, Window: time.Minute}

// failedDial leaves out a refusal, which takes a machine that is running.
var failedDial = regexp.MustCompile(`dial tcp \[?([\w.:]+?)\]?:(?:2380|50000): (?:i/o timeout|connect: (?:no route to host|host is down|connection timed out))`)

func matchFailedDial(line []byte) (cause.Line, bool) {
	if !bytes.Contains(line, []byte("dial tcp ")) {
		return cause.Line{}, false
	}
	match := failedDial.FindSubmatch(line)
	if match == nil {
		return cause.Line{}, false
	}
	return cause.Line{Cause: finding.Other, Subject: host.Canonical(string(match[1])), Message: string(match[0])}, true
}
