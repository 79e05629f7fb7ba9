package apiserver

import (
	"cmp"
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// servers are the probes that speak for the API servers.
type servers struct {
	list []state.Probe
	// dialable is false where the configured server stands in for the instances.
	dialable bool
	// working is one that works, and zero if none does.
	working   state.Probe
	noneWorks bool
}

func serversOf(c *state.Cluster, r *check.Result) servers {
	probes := c.Kube.APIServers.Data
	s := servers{dialable: dialable(probes)}
	for _, probe := range probes.Instances {
		switch {
		case !s.dialable:
			r.Skip(probe.Node, "API server instances cannot be dialled from here, so the configured server stands in")
		case !probe.EverAnswered && probe.Advertised && certificateCause(probe.Err) == finding.Unknown:
			r.Skip(probe.Node, "its API server runs, and cannot be dialled from here")
		default:
			s.list = append(s.list, probe)
		}
	}
	// The configured server is shown when nothing else speaks for it.
	configured := probes.Configured
	if !s.dialable || (configured.Err != nil && !s.has(configured.Address) && (probes.Endpoint == nil || probes.Endpoint.Address != configured.Address)) {
		s.list = append(s.list, configured)
	}
	// A server that gives no verdict may well be ready.
	if i := slices.IndexFunc(s.list, func(probe state.Probe) bool { return probe.Err == nil && (probe.Ready || probe.Undecided != nil) }); i >= 0 {
		s.working = s.list[i]
	} else {
		s.noneWorks = configured.Err != nil || !configured.Ready
	}
	return s
}

func dialable(probes state.APIServerProbes) bool {
	return slices.ContainsFunc(probes.Instances, func(probe state.Probe) bool { return probe.EverAnswered })
}

func (s servers) has(address string) bool {
	return slices.ContainsFunc(s.list, func(probe state.Probe) bool { return probe.Address == address })
}

// watched leaves out those on ignored nodes.
func (s servers) watched(c *state.Cluster) []state.Probe {
	return slices.DeleteFunc(slices.Clone(s.list), func(probe state.Probe) bool {
		return probe.Node != "" && c.Config.Ignore.Nodes.Match(probe.Node)
	})
}

func describeUnready(probe state.Probe) string {
	return "/readyz fails: " + cmp.Or(strings.Join(probe.FailingChecks, ", "), "it names no check")
}

func certificateCause(err error) finding.Cause {
	if err != nil && strings.Contains(err.Error(), "x509: ") {
		return certificateRejected
	}
	return finding.Unknown
}
