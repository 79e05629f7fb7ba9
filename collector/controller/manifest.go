package controller

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var manifestCheck = &check.Check{
	Collector: "controller",
	Needs:     []state.Input{state.Manifests, state.ControllerLogs, state.Services, state.Machines},
	Uses:      []state.Input{state.Nodes, state.Workloads},
	Gauges:    []*metric.Desc{manifestNotApplied},
	Problems:  []*check.Problem{ManifestNotApplied},
	Judge:     judgeManifests,

	Alerts: []check.Alert{{
		// Every control-plane node applies the same manifests.
		Name:        "TalosManifestNotApplied",
		Summary:     "A Talos manifest was never applied.",
		Description: "Talos has rendered manifests that it cannot apply.",
		Lists:       check.BySubject("Manifests"),
		Next:        "talosctl -n {address} logs controller-runtime | grep ManifestApplyController | tail",
		For:         10 * time.Minute,
		MutedBy:     check.AnyMute,
		Guide: check.Guide{
			Meaning: "Talos has rendered a manifest that is not in its list of applied ones. This alert stands for the failing `k8s.ManifestApplyController` on every control-plane node.",
			Names:   "NAME is `k8s.ManifestApplyController`.",
			Fix:     "Fix the first manifest that fails, in the configuration of every control-plane node. Talos keeps trying.",
			Proof:   finding.Step{Say: "The manifest is among those applied.", Run: "talosctl -n {address} get manifeststatus -o yaml"},
		},
	}},
}

var manifestNotApplied = metric.Gauge("manifest_not_applied", "1, only while a control-plane node has rendered a manifest and not applied it.", "node", "manifest")

var ManifestNotApplied = &check.Problem{
	ID:     "manifest_not_applied",
	Title:  "A Talos manifest was never applied",
	Impact: "Its objects are not in the cluster, although the machine is ready.",
	Steps:  readFailingController,
	Family: cause.ControllerMessage, Only: cause.OfManifests,
	Explains: []check.Link{withoutCNI},
}

// withoutCNI is for a manifest of a CNI that fails, in a cluster that has no DaemonSet of one, and no node that works.
var withoutCNI = check.Link{
	Effects: []finding.Problem{"sandbox_failing"}, Causes: []finding.Cause{cause.CNINotInitialized}, Anywhere: true,
	If: func(c *state.Cluster, root, _ *finding.Finding) bool {
		return (root.Cause == cause.ManifestDownloadFailed || root.Cause == cause.ManifestInvalid) && c.Fresh(state.Nodes, state.Workloads) &&
			len(c.WorkloadsOf(state.Flannel))+len(c.WorkloadsOf(state.Cilium))+len(c.WorkloadsOf(state.Calico)) == 0 &&
			(namesCNI(root.Subject) || slices.ContainsFunc(root.Evidence, namesCNI)) && !slices.ContainsFunc(c.Nodes, (*state.Node).Ready)
	},
}

var namesCNI = regexp.MustCompile(`(?i)\b(cni|cilium|calico|canal|tigera|flannel)\b`).MatchString

var readFailingController = []finding.Step{
	{Say: "Read what the controller last logged on {node}.", Run: "talosctl -n {address} logs controller-runtime | grep {name} | tail"},
}

func judgeManifests(c *state.Cluster, r *check.Result) {
	for _, n := range r.Reachable(c.ControlPlanes) {
		// Talos applies nothing while etcd is down, which has its own finding.
		if r.Settled(c, n) && r.Readable(n, "manifests", n.Talos.Bootstrap.Err()) && n.Bootstrap() != nil && n.EtcdHealthy() {
			reportPending(c, r, n)
		}
	}
}

func pendingManifests(c *state.Cluster, n *state.Node) []state.Manifest {
	return slices.DeleteFunc(slices.Clone(n.Bootstrap().Manifests), func(manifest state.Manifest) bool {
		return manifest.Applied || c.Config.Ignore.Manifests.Match(manifest.ID)
	})
}

func reportPending(c *state.Cluster, r *check.Result, n *state.Node) {
	manifests, pending := n.Bootstrap().Manifests, pendingManifests(c, n)
	if len(pending) == 0 {
		return
	}
	why, evidence := finding.Unknown, []string{"Talos has rendered it, and does not list it as applied"}
	var blamed []state.Manifest
	for _, failure := range n.Talos.Controllers.Current() {
		if failure.Controller == cause.ManifestApplyController {
			why, evidence, blamed = failure.Cause, append(evidence, failure.Message), namedIn(failure.Message, pending)
		}
	}
	// Talos records only a whole pass, so one bad manifest leaves all new ones unlisted.
	switch {
	case len(blamed) > 0 && why == cause.ManifestInvalid:
		if others := len(pending) - len(blamed); others > 0 {
			evidence = append(evidence, fmt.Sprintf("other manifests that are not listed as applied until it is: %d", others))
		}
		pending = blamed
	case !slices.ContainsFunc(manifests, func(manifest state.Manifest) bool { return manifest.Applied }):
		evidence[0] = fmt.Sprintf("Talos has not finished one pass over its %d manifests since it booted", len(manifests))
		pending = []state.Manifest{{ID: "all", Created: pending[0].Created}}
	}
	for _, manifest := range pending {
		r.Set(manifestNotApplied, 1, n.Name, manifest.ID)
		r.Report(ManifestNotApplied, finding.Labels{Cause: why, Node: n.Name, Subject: manifest.ID},
			n.TargetObject("", cause.ManifestApplyController), manifest.Created, evidence...)
	}
}

// namedIn returns the manifests with an object that an error names, as
// Kind/name with or without a namespace between, or by its kind alone.
func namedIn(message string, manifests []state.Manifest) []state.Manifest {
	words := strings.FieldsFunc(strings.ReplaceAll(message, ": ", " "), func(r rune) bool { return strings.ContainsRune(` ",()`, r) })
	names := func(object state.ObjectName) bool {
		return strings.Contains(message, `no matches for kind "`+object.Kind+`"`) || slices.ContainsFunc(words, func(word string) bool {
			return strings.Contains("/"+word, "/"+object.Kind+"/") && strings.HasSuffix(word, "/"+object.Name)
		})
	}
	return slices.DeleteFunc(slices.Clone(manifests), func(manifest state.Manifest) bool { return !slices.ContainsFunc(manifest.Contents, names) })
}
