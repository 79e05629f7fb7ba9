package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/compatibility"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var versionCheck = &check.Check{
	Collector: collector,
	Wants:     []state.Input{state.Nodes, state.MirrorPods, state.StaticPods},
	Problems:  []*check.Problem{VersionUnsupported},
	Judge:     judgeVersions,
}

const (
	minorSkipped   finding.Cause = "minor_skipped"
	downgrade      finding.Cause = "downgrade"
	kubeletSkew    finding.Cause = "kubelet_skew"
	kubeletAhead   finding.Cause = "kubelet_ahead"
	apiServerSkew  finding.Cause = "apiserver_skew"
	talosPath      finding.Cause = "talos_path"
	talosKubePair  finding.Cause = "talos_kubernetes_pair"
	maxKubeletSkew               = 3
)

var listVersions = finding.Step{Say: "See what each node runs.", Run: "kubectl get nodes -o wide"}

var VersionUnsupported = &check.Problem{
	ID:      "version_unsupported",
	Title:   "The versions are not supported together",
	Impact:  "The upgrade is refused, or leaves components that were never tested with each other.",
	NoAlert: noAlert,
	Steps:   []finding.Step{listVersions},
	Causes: []finding.CauseEntry{
		{Cause: minorSkipped, Meaning: "An API server would skip a minor version of Kubernetes.", Steps: []finding.Step{
			{Say: "Upgrade to the latest patch of Kubernetes {version} first, and go on one minor at a time."},
		}},
		{Cause: downgrade, Meaning: "An API server would go back to an earlier minor version.", Steps: []finding.Step{
			{Say: "Stay on Kubernetes {version} or later. The way back is an etcd snapshot from before the upgrade."},
		}},
		{Cause: kubeletSkew, Meaning: "A kubelet is, or would be, more than three minor versions behind an API server.", Steps: []finding.Step{
			listVersions, {Say: "First upgrade the kubelet of {node} to {version} or later."},
		}},
		{Cause: kubeletAhead, Meaning: "A kubelet is, or would be, of a later minor version than an API server.", Steps: []finding.Step{
			listVersions, {Say: "First bring every control-plane node to Kubernetes {version}."},
		}},
		{Cause: apiServerSkew, Meaning: "The API servers are more than one minor version apart.", Steps: []finding.Step{
			{Say: "First bring the oldest API server to Kubernetes {version}."},
		}},
		{Cause: talosPath, Meaning: "Talos cannot go from the version of the node to the target in one step.", Steps: []finding.Step{
			{Say: "Take {node} through the latest patch of each minor version of Talos between."},
		}},
		{Cause: talosKubePair, Meaning: "That version of Talos does not support that version of Kubernetes.", Steps: []finding.Step{
			{Say: "If Kubernetes is too new, upgrade Talos on {node} first. If it is too old, upgrade Kubernetes first."},
		}},
	},
}

func judgeVersions(c *state.Cluster, r *check.Result) {
	servers := apiServerMinors(c)
	if len(servers) > 0 {
		judgeSkew(c, r, slices.Min(servers), slices.Max(servers))
	} else if c.Kube != nil || c.Upgrade.Kubernetes != "" {
		r.Uncheck("", "version skew: no API server has given its version")
	}
	for _, n := range c.Nodes {
		// A new Kubernetes has to suit the Talos of every node.
		if n.RunsTalos() && (inStep(c, n) || c.Upgrade.Kubernetes != "") {
			judgeTalos(c, r, n, servers)
		}
	}
}

// apiServerMinors goes by the images too, since only one server is asked for its version.
func apiServerMinors(c *state.Cluster) (minors []int) {
	if c.Kube != nil {
		minors = append(minors, c.Kube.Minor)
	}
	for _, n := range c.ControlPlanes {
		for _, pod := range c.StaticPodsOf(n) {
			image, _, _ := strings.Cut(pod.MainContainer().Image, "@")
			if _, tag, found := strings.Cut(image, ":v1."); found && pod.Core() && pod.Name == state.KubeAPIServer {
				minors = append(minors, state.MinorOf("1."+tag))
			}
		}
	}
	slices.Sort(minors)
	return slices.DeleteFunc(slices.Compact(minors), func(minor int) bool { return minor == 0 })
}

func release(minor int) string { return fmt.Sprint("1.", minor) }

func judgeSkew(c *state.Cluster, r *check.Result, oldest, newest int) {
	report := func(why finding.Cause, n *state.Node, wanted int, format string, minors ...any) {
		about, target := stop(why, "", state.KubeAPIServer), n.Target()
		if target.Version = release(wanted); n != nil {
			about = stop(why, n.Name, state.KubeletService)
		}
		r.Report(VersionUnsupported, about, target, check.NoStart, fmt.Sprintf(format, minors...))
	}
	target := state.MinorOf(c.Upgrade.Kubernetes)
	switch {
	case newest-oldest > 1:
		report(apiServerSkew, nil, oldest+1, "API servers run 1.%d and 1.%d", oldest, newest)
	case target > oldest+1:
		report(minorSkipped, nil, oldest+1, "an API server runs 1.%d, and the target is 1.%d", oldest, target)
	case target != 0 && target < newest:
		report(downgrade, nil, newest, "an API server runs 1.%d, and the target is 1.%d", newest, target)
	}

	for _, n := range c.Nodes {
		if !n.KubeFresh || n.Kube.Virtual {
			continue
		}
		kubelet, least, most := state.MinorOf(n.Kube.KubeletVersion), max(newest, target)-maxKubeletSkew, max(oldest, target)
		if one := c.Node(c.Upgrade.Node); target != 0 && one != nil && !one.ControlPlane() && !one.RunsTalos() {
			// That step upgrades one kubelet, and no API server.
			if least, most = newest-maxKubeletSkew, oldest; n == one {
				kubelet = target
			}
		}
		switch {
		case kubelet == 0:
			r.Uncheck(n.Name, "version skew: its kubelet has not given its version")
		case kubelet < least:
			report(kubeletSkew, n, least, "kubelet 1.%d, with an API server of 1.%d", kubelet, least+maxKubeletSkew)
		case kubelet > most:
			report(kubeletAhead, n, kubelet, "kubelet 1.%d, with an API server of 1.%d", kubelet, most)
		}
	}
}

// parseTalos reports whether the library has rules for the version. It refuses one that it has not heard of.
func parseTalos(tag string) (version *compatibility.TalosVersion, known bool) {
	version, err := compatibility.ParseTalosVersion(&machine.VersionInfo{Tag: tag})
	return version, err == nil && version.UpgradeableFrom(version) == nil
}

// judgeTalos takes Talos to be upgraded before Kubernetes, if the step has both.
func judgeTalos(c *state.Cluster, r *check.Result, n *state.Node, servers []int) {
	tag, upgraded := n.TalosVersion(), c.Upgrade.Talos != "" && inStep(c, n)
	host, _ := parseTalos(tag)
	if upgraded {
		tag = c.Upgrade.Talos
	}
	talos, known := parseTalos(tag)
	if host == nil || !known {
		say := r.Uncheck
		if !upgraded && c.Upgrade.Kubernetes == "" {
			say = r.Skip
		}
		if host == nil {
			say(n.Name, "its version of Talos is unknown")
		} else {
			say(n.Name, "what Talos "+tag+" supports is unknown to this build of the exporter: see its release notes")
		}
		return
	}
	if err := talos.UpgradeableFrom(host); err != nil {
		r.Report(VersionUnsupported, stop(talosPath, n.Name, "talos"), n.Target(), check.NoStart, err.Error())
	}

	judgePair := func(text string, changes bool) {
		kubernetes, err := compatibility.ParseKubernetesVersion(text)
		if err != nil {
			return
		}
		if err := kubernetes.SupportedWith(talos); err != nil {
			about := notice(talosKubePair, n.Name, "talos")
			if changes {
				about.Severity = finding.Critical
			}
			r.Report(VersionUnsupported, about, n.Target(), check.NoStart, err.Error())
		}
	}
	judgePair(c.Upgrade.Kubernetes, true)
	if !upgraded && c.Upgrade.Kubernetes != "" {
		return
	}
	kubelet := cmp.Or(n.Kube, &state.KubeNode{}).KubeletVersion
	judgePair(kubelet, upgraded)
	for _, minor := range servers {
		if minor != state.MinorOf(kubelet) && (n.ControlPlane() || kubelet == "") {
			judgePair(release(minor), upgraded)
		}
	}
}
