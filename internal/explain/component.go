package explain

import (
	"cmp"
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/collector/etcd"
	"github.com/taloshealthexporter/talos-health-exporter/collector/network"
	"github.com/taloshealthexporter/talos-health-exporter/collector/node"
	"github.com/taloshealthexporter/talos-health-exporter/collector/staticpod"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
)

// A component is a program that the checks watch.
type component struct {
	// name is its subject, as check gives it.
	name string
	log  cause.Log
	// problem is what check reports when it is down.
	problem *check.Problem
	// pod and namespace are set if the text names its pod.
	pod, namespace string
}

// A podKind tells the pods of a component by how their names start, and its
// lines by words that no other program logs.
type podKind struct {
	name     string
	problem  *check.Problem
	prefixes []string
	words    []string
}

var podKinds = []podKind{
	{"kube-apiserver", staticpod.StaticPodNotRunning, nil, []string{
		"etcd-client", "storage factory", ":2379", "admission", "audit policy", "ncryption", "transform", "authentication config", "oidc", "service-cluster-ip-range",
	}},
	{"kube-controller-manager", staticpod.StaticPodNotRunning, nil, []string{"controllermanager.go", "range_allocator.go", "starting controllers", "controller context"}},
	{"kube-scheduler", staticpod.StaticPodNotRunning, nil, []string{"KubeSchedulerConfiguration"}},
	{"flannel", network.CNIAgentDown, []string{"kube-flannel"}, []string{"SubnetManager", "registering network", "br_netfilter", "valid interface"}},
	{"cilium", network.CNIAgentDown, nil, []string{" subsys=", " module=agent"}},
	{"calico", network.CNIAgentDown, []string{"calico-node", "canal"}, []string{"felix/", "startup/startup.go", "BIRD"}},
	{"kube-proxy", network.AddonNotReady, nil, []string{"proxier", "ProxyServer"}},
	{"coredns", network.AddonNotReady, nil, []string{"plugin/errors", "plugin/loop", "plugin/kubernetes", "plugin/forward", "Corefile"}},
}

func service(id string) component {
	if id == "etcd" {
		return component{name: id, log: cause.EtcdLog, problem: etcd.EtcdMemberUnhealthy}
	}
	return component{name: id, log: cause.LogOf(id), problem: node.ServiceUnhealthy}
}

func (k podKind) component() component {
	return component{name: k.name, log: cause.ContainerLog, problem: k.problem}
}

// Pods that are named after a CNI, and are not its agent.
var cniHelpers = []string{"cilium-operator", "cilium-envoy", "calico-kube-controllers", "calico-typha"}

// componentOfPod also takes the name of an image or of a DaemonSet.
func componentOfPod(pod string) component {
	starts := func(prefix string) bool { return pod == prefix || strings.HasPrefix(pod, prefix+"-") }
	if slices.ContainsFunc(cniHelpers, starts) {
		return component{}
	}
	for _, kind := range podKinds {
		if starts(kind.name) || slices.ContainsFunc(kind.prefixes, starts) {
			c := kind.component()
			if pod != kind.name {
				c.pod = nameOrNone(pod)
			}
			return c
		}
	}
	return component{}
}

// componentNamed reads the name of a service, of a pod or of a container's log.
func componentNamed(word string) component {
	name, _, _ := strings.Cut(word[strings.LastIndexByte(word, '/')+1:], ":")
	name = strings.TrimSuffix(strings.TrimSuffix(name, ".log"), "-exited")
	if slices.Contains([]string{"etcd", "kubelet", "cri", "containerd", "apid", "trustd", "udevd"}, name) || (strings.HasPrefix(name, "ext-") && isName(name)) {
		return service(name)
	}
	return componentOfPod(name)
}

// commandAbout returns the component that a pasted command asks about, and
// false if the line is no command.
func commandAbout(line string) (component, bool) {
	head := line[:min(len(line), 96)]
	start := max(strings.Index(head, "talosctl "), strings.Index(head, "kubectl "), strings.Index(head, "journalctl "))
	if start < 0 {
		return component{}, false
	}
	words := strings.Fields(line[start:min(len(line), 512)])
	verb := slices.IndexFunc(words, func(word string) bool {
		return slices.Contains([]string{"logs", "service", "services", "describe", "-u", "-xeu"}, word)
	})
	for _, word := range words[verb+1:] {
		if c := componentNamed(word); c.problem != nil && verb >= 0 {
			return c, true
		}
	}
	return component{}, true
}

// captionAbout returns the component whose log a line such as "The etcd logs:" announces.
func captionAbout(line string) component {
	line = strings.TrimRight(line, ":* ")
	if !strings.HasSuffix(line, "ogs") && !strings.HasSuffix(line, " log") {
		return component{}
	}
	words := strings.Fields(strings.ToLower(line))
	if len(words) < 2 || !strings.HasPrefix(words[len(words)-1], "log") || strings.Contains(line, ": ") {
		return component{}
	}
	return componentNamed(strings.Trim(words[len(words)-2], "*`"))
}

// writerOf tells whose line this is by its form or its words, or else takes the
// component that the text was last about.
func writerOf(r cause.Record, about component) component {
	isJSON := strings.HasPrefix(r.Text, `{"`)
	switch {
	case r.Program == "kubelet" || r.Program == "etcd":
		return service(r.Program)
	case r.Program == "systemd" && strings.HasPrefix(r.Text, "kubelet.service: "):
		return service("kubelet")
	case strings.HasPrefix(r.Text, `{"ts":`) && about.log != cause.ContainerLog:
		return service("kubelet")
	case isJSON && strings.Contains(r.Text, `"caller":`) && strings.HasPrefix(r.Text, `{"level":`) && !strings.Contains(r.Text, `etcd-client`):
		return service("etcd")
	case about.problem != nil:
		return about
	case isJSON && strings.Contains(r.Text, `"time":`):
		return service("cri")
	}
	return component{log: cause.ContainerLog}
}

// signedBy looks in a line that shows a failure for words that name its program.
func signedBy(r cause.Record) component {
	text := r.Caller + " " + r.Text
	if containsAny(text, "kubelet.go", "kubelet_node_status.go", "run Kubelet", "kubelet flag", "kubelet config", "bin/kubelet", "he kubelet is", "kube-node-lease", "csi_plugin.go") {
		return service("kubelet")
	}
	for _, kind := range podKinds {
		if strings.Contains(text, kind.name) || containsAny(text, kind.words...) {
			return kind.component()
		}
	}
	return component{}
}

// sighting is that of a component which is down, for no known reason yet.
func (c component) sighting() sighting {
	s := sighting{problem: c.problem.ID, subject: c.name, name: c.name}
	switch c.log {
	case cause.EtcdLog:
		s.subject = "" // check gives the member's ID
	case cause.ContainerLog:
		s.name, s.namespace = c.pod, c.namespace
		if c.problem != network.CNIAgentDown {
			s.namespace = cmp.Or(c.namespace, "kube-system")
		}
		if c.problem == staticpod.StaticPodNotRunning && c.pod != "" {
			s.node = strings.TrimPrefix(c.pod, c.name+"-")
		}
	}
	return s
}
