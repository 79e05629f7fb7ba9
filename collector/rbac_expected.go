package collector

import (
	"slices"

	"github.com/blang/semver/v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// origin is who makes an expected RBAC object.
type origin string

const (
	fromAPIServer     origin = "Kubernetes creates it"
	fromKubeadm       origin = "kubeadm creates it"
	fromTalos         origin = "Talos creates it"
	fromExtraManifest origin = "an inline or extra manifest holds it"
	fromConfig        origin = "the configuration file expects it"
)

// expectation is an RBAC object as it should be.
type expectation struct {
	*state.RBACObject
	origin origin
	// partial means that there is more to the object than is written here, so
	// that it cannot be restored from this.
	partial bool
}

// expectations are in the order of their reporting, each object once.
type expectations struct {
	list  []*expectation
	byKey map[state.RBACKey]*expectation
}

func (e *expectations) add(from origin, partial bool, objects ...*state.RBACObject) {
	for _, object := range objects {
		// Only the ServiceAccounts of kube-system are watched.
		unwatched := object.Kind == serviceAccountKind && object.Namespace != metav1.NamespaceSystem
		if e.byKey[object.RBACKey] == nil && !unwatched {
			e.byKey[object.RBACKey] = &expectation{object, from, partial && (from == fromConfig || !isBinding(object))}
			e.list = append(e.list, e.byKey[object.RBACKey])
		}
	}
}

func (c *Cluster) expectedRBAC(r *Result) *expectations {
	e := &expectations{byKey: map[state.RBACKey]*expectation{}}
	e.add(fromAPIServer, false, builtInRBAC...)
	e.add(fromAPIServer, true, versionedBuiltInRBAC...)
	if r.seeKube(c, state.Nodes, state.Workloads) {
		if c.isTalos() {
			c.expectTalosRBAC(e, r)
		}
		if r.seeKube(c, state.Kubeadm) && c.isKubeadm() {
			c.expectKubeadmRBAC(e)
		}
	}
	for _, object := range c.Config.Expect.RBAC {
		e.add(fromConfig, true, &state.RBACObject{RBACKey: state.RBACKey(object)})
	}
	return e
}

func (c *Cluster) expectTalosRBAC(e *expectations, r *Result) {
	if !r.seeTalos(c) || !c.expectManifests(e, r) {
		e.add(fromTalos, false, talosBootstrapRBAC...)
		if c.hasStock(state.Flannel, "kube-flannel", "flannel") {
			// The older rules are all that can be demanded: upgrading Talos
			// does not update the role.
			e.add(fromTalos, false, flannelRBAC...)
		}
		if c.hasStock(state.KubeProxy, "kube-proxy", "kube-proxy") {
			e.add(fromTalos, false, talosKubeProxyRBAC...)
		}
		if c.hasStock(state.CoreDNS, "coredns", "coredns") {
			e.add(fromTalos, false, coreDNSRBAC...)
		}
	}
	// A worker can need it before any control plane renders it.
	if newestTalos(c.nodes) >= talosNodesMinor {
		e.add(fromTalos, false, talosNodesRBAC...)
	}
}

const (
	// talosNodesMinor is the first Talos whose nodes need system:talos-nodes.
	talosNodesMinor = 11
	// inventoryMinor is the first Talos that never applies an object twice.
	inventoryMinor = 13
)

func newestTalos(nodes []*node) int {
	newest, last := 0, ""
	for _, n := range nodes {
		if version := n.talosVersion(); version != last {
			newest, last = max(newest, minorOf(version)), version
		}
	}
	return newest
}

// expectManifests reports whether any control plane gave its manifests.
func (c *Cluster) expectManifests(e *expectations, r *Result) bool {
	// A replaced add-on often stays switched on in the machine configuration.
	absent := func(addon state.Addon) bool { return len(c.workloadsOf(addon)) == 0 }
	otherCNI := !absent(state.Cilium) || !absent(state.Calico)
	replaced := map[string]bool{
		"05-flannel":    otherCNI && absent(state.Flannel),
		"10-kube-proxy": otherCNI && absent(state.KubeProxy),
	}

	read := false
	for _, n := range r.reachable(c.controlPlanes) {
		if !r.readable(n, "manifests", n.talos.Bootstrap.Err()) || n.bootstrap() == nil {
			continue
		}
		for _, manifest := range n.bootstrap().Manifests {
			read = true
			switch {
			case replaced[manifest.ID] || c.Config.Ignore.Manifests.Match(manifest.ID):
			case !manifest.Extra:
				e.add(fromTalos, false, manifest.Objects...)
			case manifest.Applied:
				e.add(fromExtraManifest, false, manifest.Objects...)
			}
		}
	}
	return read
}

// hasStock reports that the add-on is the one that Talos or kubeadm installs,
// not a chart's, which brings RBAC of its own.
func (c *Cluster) hasStock(addon state.Addon, name, serviceAccount string) bool {
	return slices.ContainsFunc(c.workloadsOf(addon), func(workload *state.Workload) bool {
		return workload.Namespace == metav1.NamespaceSystem && workload.Name == name && !workload.Packaged &&
			(workload.ServiceAccount == serviceAccount || workload.ServiceAccount == "")
	})
}

var (
	hasAdminsBinding        = semver.MustParseRange(">=1.29.0")
	hasKubeletClientBinding = semver.MustParseRange(">=1.33.12 <1.34.0 || >=1.35.5 <1.36.0 || >=1.36.1")
)

func (c *Cluster) expectKubeadmRBAC(e *expectations) {
	e.add(fromKubeadm, false, kubeadmRBAC...)
	if c.hasStock(state.KubeProxy, "kube-proxy", "kube-proxy") {
		e.add(fromKubeadm, false, kubeadmKubeProxyRBAC...)
	}
	if c.hasStock(state.CoreDNS, "coredns", "coredns") {
		e.add(fromKubeadm, false, coreDNSRBAC...)
	}

	// In a half-upgraded cluster, only what every version in it creates is due.
	versions := []string{c.Kube.Kubeadm.Data.KubernetesVersion}
	for _, n := range c.controlPlanes {
		if n.kube != nil {
			versions = append(versions, n.kube.KubeletVersion)
		}
	}
	allIn := func(wanted semver.Range) bool {
		return !slices.ContainsFunc(versions, func(text string) bool {
			version, err := semver.ParseTolerant(text)
			return err != nil || !wanted(version)
		})
	}
	if allIn(hasAdminsBinding) {
		e.add(fromKubeadm, false, kubeadmAdminsBinding)
	}
	if allIn(hasKubeletClientBinding) {
		e.add(fromKubeadm, false, kubeadmKubeletClientBinding)
	}
}

func refOf(key state.RBACKey) string { return finding.ObjectRef(key.Kind, key.Namespace, key.Name) }

func isBinding(object *state.RBACObject) bool {
	return object.Kind == clusterRoleBindingKind || object.Kind == roleBindingKind
}

// roleOf names the role that a binding refers to.
func roleOf(binding *state.RBACObject) state.RBACKey {
	key := state.RBACKey{Kind: binding.RoleRef.Kind, Name: binding.RoleRef.Name}
	if key.Kind == roleKind {
		key.Namespace = binding.Namespace
	}
	return key
}
