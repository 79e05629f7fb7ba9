package state

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// Node is one machine, as either source or both know it.
type Node struct {
	Name string
	// Kube and Talos are nil where that source does not know it, and may be only
	// what was last known: see KubeFresh and APIDUp.
	Kube  *KubeNode
	Talos *TalosNode

	KubeFresh, APIDUp, APIDDown bool
	Ignored                     bool

	mirrors []*MirrorPod
}

// Target aims a fix at a node, which may be nil.
func (n *Node) Target() finding.Target {
	if n == nil {
		return finding.Target{}
	}
	target := finding.Target{Platform: finding.NotTalos, Node: n.Name, Address: n.Address()}
	if n.RunsTalos() {
		target.Platform, target.TalosMinor = finding.Talos, MinorOf(n.TalosVersion())
	}
	return target
}

// TargetObject aims a fix at an object on the node.
func (n *Node) TargetObject(namespace, name string) finding.Target {
	target := n.Target()
	target.Namespace, target.Name = namespace, name
	return target
}

// Address is what commands dial, and empty for a nil node.
func (n *Node) Address() string {
	switch {
	case n == nil:
		return ""
	case n.Talos != nil && n.Talos.Address != "":
		return n.Talos.Address
	case n.Kube != nil && len(n.Kube.Addresses) > 0:
		return n.Kube.Addresses[0]
	}
	return n.Name
}

// ControlPlane takes the machine's own word over a label, which anyone can set.
func (n *Node) ControlPlane() bool {
	if n.APIDUp && n.Talos.Version.Fresh() {
		return n.Talos.ControlPlane
	}
	return (n.Kube != nil && n.Kube.ControlPlane) || (n.Talos != nil && n.Talos.ControlPlane)
}

// RunsTalos goes by either source.
func (n *Node) RunsTalos() bool {
	return n.Talos != nil || (n.Kube != nil && n.Kube.TalosVersion != "")
}

// TalosVersion prefers the source that is current.
func (n *Node) TalosVersion() string {
	if n.Talos != nil && n.Talos.Version.Data.Tag != "" && (n.APIDUp || !n.KubeFresh) {
		return n.Talos.Version.Data.Tag
	}
	if n.Kube != nil {
		return n.Kube.TalosVersion
	}
	return ""
}

// Ready reports that Kubernetes has the node as Ready now.
func (n *Node) Ready() bool { return n.KubeFresh && n.Kube.Ready == corev1.ConditionTrue }

// Silent reports that the kubelet has stopped reporting, so that whatever
// Kubernetes says about the node's pods is out of date.
func (n *Node) Silent() bool {
	return n.KubeFresh && n.Kube.Ready != corev1.ConditionTrue && n.Kube.Ready != corev1.ConditionFalse
}

// ShutDown reports that the last word of the kubelet, or of a machine that no
// longer answers, was that it is shutting down.
func (n *Node) ShutDown() bool {
	return (n.KubeFresh && n.Kube.Ready == corev1.ConditionFalse && strings.Contains(n.Kube.ReadyMessage, "node is shutting down")) ||
		(n.APIDDown && n.Talos.Machine.Data.Stage == "shutting down")
}

// Dead reports that both sources have lost the node.
func (n *Node) Dead() bool {
	return n.APIDDown && (n.Silent() || n.ShutDown()) && n.BadCertificate() == ""
}

// LastWord says what Kubernetes has of a node that is Dead.
func (n *Node) LastWord() string {
	if n.ShutDown() {
		return "it was shut down"
	}
	return SilentKubelet
}

// BadCertificate is why a machine that is running is APIDDown, or empty.
func (n *Node) BadCertificate() BadCertificate {
	if !n.APIDDown {
		return ""
	}
	bad, _ := errors.AsType[BadCertificate](n.Talos.Err)
	return bad
}

// SilentKubelet describes a node that is Silent.
const SilentKubelet = "its kubelet has stopped reporting"

// WhyUnreachable describes a Talos node that is not APIDUp.
func (n *Node) WhyUnreachable() string {
	if bad := n.BadCertificate(); bad != "" {
		return "its Talos API cannot be used: " + bad.Error()
	}
	if n.APIDDown || n.Talos.Err == nil {
		return "its Talos API does not answer"
	}
	return "its Talos API was not asked: " + n.Talos.Err.Error()
}

// CNINotInitialized reads the runtime's own verdict, which the kubelet passes on.
func (n *Node) CNINotInitialized() bool {
	return n.KubeFresh && n.Kube.Ready == corev1.ConditionFalse && strings.Contains(n.Kube.ReadyMessage, "NetworkReady=false")
}

// Service returns the current state of a Talos service, if it is known.
func (n *Node) Service(id string) (Service, bool) {
	if n.APIDUp {
		for _, service := range n.Talos.Services.Current() {
			if service.ID == id {
				return service, true
			}
		}
	}
	return Service{}, false
}

// ServiceWorks reports that a service has passed its health check.
func (n *Node) ServiceWorks(id string) bool {
	service, listed := n.Service(id)
	return listed && service.State == ServiceRunning && service.Healthy
}

// LeavesOut reports a service that the machine's configuration does without, as it may
// from Talos 1.14. A reader cannot see that, but only then is a machine ready without it.
func (n *Node) LeavesOut(id string) bool {
	if _, listed := n.Service(id); listed || !n.APIDUp || !n.Talos.Services.Fresh() {
		return false
	}
	machine := n.Talos.Machine.Current()
	return machine.Stage == StageRunning && machine.Ready && MinorOf(n.TalosVersion()) >= finding.DocumentsMinor
}

// EtcdHealthy is ServiceWorks for etcd.
func (n *Node) EtcdHealthy() bool { return n.ServiceWorks(EtcdService) }

// InTransition reports that the machine is on its way up or down, when services
// and pods are expected to be missing.
func (n *Node) InTransition() bool {
	return n.APIDUp && n.Talos.Machine.Fresh() && n.Talos.Machine.Data.Stage != StageRunning
}

// HasDiagnostic reports whether Talos raises that diagnostic now.
func (n *Node) HasDiagnostic(id string) bool {
	return n.APIDUp && slices.ContainsFunc(n.Talos.Diagnostics.Current(), func(diagnostic Diagnostic) bool { return diagnostic.ID == id })
}

// Bootstrap returns what a control plane applies to Kubernetes, if it is known now.
func (n *Node) Bootstrap() *Bootstrap {
	if !n.APIDUp {
		return nil
	}
	return n.Talos.Bootstrap.Current()
}

// MinorOf returns the minor number of a version such as v1.12.6, or 0.
func MinorOf(version string) int {
	_, rest, _ := strings.Cut(version, ".")
	digits, _, _ := strings.Cut(rest, ".")
	minor, err := strconv.Atoi(digits)
	if err != nil {
		return 0
	}
	return max(minor, 0)
}
