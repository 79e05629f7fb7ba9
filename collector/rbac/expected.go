package rbac

import (
	"slices"

	"github.com/blang/semver/v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/stock"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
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
		unwatched := object.Kind == stock.ServiceAccountKind && object.Namespace != metav1.NamespaceSystem
		if e.byKey[object.RBACKey] == nil && !unwatched {
			e.byKey[object.RBACKey] = &expectation{object, from, partial && (from == fromConfig || !isBinding(object))}
			e.list = append(e.list, e.byKey[object.RBACKey])
		}
	}
}

func expectedRBAC(c *state.Cluster, r *check.Result) *expectations {
	e := &expectations{byKey: map[state.RBACKey]*expectation{}}
	e.add(fromAPIServer, false, stock.BuiltIn...)
	e.add(fromAPIServer, true, stock.VersionedBuiltIn...)
	if c.Fresh(state.Nodes, state.Workloads) {
		if c.IsTalos() {
			expectTalosRBAC(c, e, r)
		}
		if c.Fresh(state.Kubeadm) && c.IsKubeadm() {
			expectKubeadmRBAC(c, e)
		}
	}
	for _, object := range c.Config.Expect.RBAC {
		e.add(fromConfig, true, &state.RBACObject{RBACKey: state.RBACKey(object)})
	}
	return e
}

func expectTalosRBAC(c *state.Cluster, e *expectations, r *check.Result) {
	if !c.Fresh(state.Manifests) || !expectManifests(c, e, r) {
		e.add(fromTalos, false, stock.TalosBootstrap...)
		if hasStock(c, state.Flannel, "kube-flannel", "flannel") {
			// The older rules are all that can be demanded: upgrading Talos
			// does not update the role.
			e.add(fromTalos, false, stock.Flannel...)
		}
		if hasStock(c, state.KubeProxy, "kube-proxy", "kube-proxy") {
			e.add(fromTalos, false, stock.TalosKubeProxy...)
		}
		if hasStock(c, state.CoreDNS, "coredns", "coredns") {
			e.add(fromTalos, false, stock.CoreDNS...)
		}
	}
	// A worker can need it before any control plane renders it.
	if newestTalos(c.Nodes) >= talosNodesMinor {
		e.add(fromTalos, false, stock.TalosNodes...)
	}
}

const (
	// talosNodesMinor is the first Talos whose nodes need system:talos-nodes.
	talosNodesMinor = 11
	// inventoryMinor is the first Talos that never applies an object twice.
	inventoryMinor = 13
)

func newestTalos(nodes []*state.Node) int {
	newest, last := 0, ""
	for _, n := range nodes {
		if version := n.TalosVersion(); version != last {
			newest, last = max(newest, state.MinorOf(version)), version
		}
	}
	return newest
}

// expectManifests reports whether any control plane gave its manifests.
func expectManifests(c *state.Cluster, e *expectations, r *check.Result) bool {
	// A replaced add-on often stays switched on in the machine configuration.
	absent := func(addon state.Addon) bool { return len(c.WorkloadsOf(addon)) == 0 }
	otherCNI := !absent(state.Cilium) || !absent(state.Calico)
	replaced := map[string]bool{
		"05-flannel":    otherCNI && absent(state.Flannel),
		"10-kube-proxy": otherCNI && absent(state.KubeProxy),
	}

	read := false
	for _, n := range r.Reachable(c.ControlPlanes) {
		if !r.Readable(n, "manifests", n.Talos.Bootstrap.Err()) || n.Bootstrap() == nil {
			continue
		}
		for _, manifest := range n.Bootstrap().Manifests {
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
func hasStock(c *state.Cluster, addon state.Addon, name, serviceAccount string) bool {
	return slices.ContainsFunc(c.WorkloadsOf(addon), func(workload *state.Workload) bool {
		return workload.Namespace == metav1.NamespaceSystem && workload.Name == name && !workload.Packaged &&
			(workload.ServiceAccount == serviceAccount || workload.ServiceAccount == "")
	})
}

var (
	hasAdminsBinding        = semver.MustParseRange(">=1.29.0")
	hasKubeletClientBinding = semver.MustParseRange(">=1.33.12 <1.34.0 || >=1.34.8 <1.35.0 || >=1.35.5 <1.36.0 || >=1.36.1")
)

func expectKubeadmRBAC(c *state.Cluster, e *expectations) {
	e.add(fromKubeadm, false, stock.Kubeadm...)
	if hasStock(c, state.KubeProxy, "kube-proxy", "kube-proxy") {
		e.add(fromKubeadm, false, stock.KubeadmKubeProxy...)
	}
	if hasStock(c, state.CoreDNS, "coredns", "coredns") {
		e.add(fromKubeadm, false, stock.CoreDNS...)
	}

	// In a half-upgraded cluster, only what every version in it creates is due.
	versions := []string{c.Kube.Kubeadm.Data.KubernetesVersion}
	for _, n := range c.ControlPlanes {
		if n.Kube != nil {
			versions = append(versions, n.Kube.KubeletVersion)
		}
	}
	allIn := func(wanted semver.Range) bool {
		return !slices.ContainsFunc(versions, func(text string) bool {
			version, err := semver.ParseTolerant(text)
			return err != nil || !wanted(version)
		})
	}
	if allIn(hasAdminsBinding) {
		e.add(fromKubeadm, false, stock.KubeadmAdminsBinding)
	}
	if allIn(hasKubeletClientBinding) {
		e.add(fromKubeadm, false, stock.KubeadmKubeletClientBinding)
	}
}

func refOf(key state.RBACKey) string { return finding.ObjectRef(key.Kind, key.Namespace, key.Name) }

func isBinding(object *state.RBACObject) bool {
	return object.Kind == stock.ClusterRoleBindingKind || object.Kind == stock.RoleBindingKind
}

// roleOf names the role that a binding refers to.
func roleOf(binding *state.RBACObject) state.RBACKey {
	key := state.RBACKey{Kind: binding.RoleRef.Kind, Name: binding.RoleRef.Name}
	if key.Kind == stock.RoleKind {
		key.Namespace = binding.Namespace
	}
	return key
}
