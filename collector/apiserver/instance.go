package apiserver

import (
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/running"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var instanceCheck = &check.Check{
	Collector: "apiserver",
	Needs:     []state.Input{state.APIServers},
	Uses:      []state.Input{state.Nodes, state.StaticPods, state.MirrorPods, state.Services, state.Kubeadm},
	Gauges:    []*metric.Desc{apiServerUp, apiServerReady, apiServerCheckFailing},
	Problems:  []*check.Problem{APIServerDown, APIServerNotReady},
	Judge:     judgeInstances,

	Alerts: []check.Alert{{
		Name:        "TalosAPIServerNoneReady",
		Severity:    finding.Critical,
		Summary:     "No API server is ready.",
		Description: "No API server is ready, so nothing in the cluster can be read or changed.",
		Lists:       check.BySubject("Addresses"),
		When:        noWayIn,
		For:         2 * time.Minute,
		MutedBy:     check.ColdStart | check.EtcdOutage,
		Mutes:       check.APIOutage,
		Probed:      true,
		Guide: check.Guide{
			Meaning: "No API server passes /readyz, and etcd is not known to be the reason. Rule out the exporter's own network first.",
			Names:   serverNames,
			Fix:     "If all failed at once, undo what they share: the latest change to their arguments, admission or audit configuration, or an expired certificate. Fix one node first. `talosctl` works without Kubernetes.",
			Proof:   finding.Step{Say: "The output ends in `readyz check passed`.", Run: "kubectl --server https://{address}:6443 --tls-server-name kubernetes.default.svc get --raw '/readyz?verbose'"},
		},
	}, {
		// One alert for both problems, since a crashing server goes from one to the other.
		Name:        "TalosAPIServerUnhealthy",
		Summary:     "An API server is down or not ready.",
		Description: "The API server at {address}{node? on } is down or not ready.",
		Labels:      []check.Label{check.ByNode, check.BySubject("address")},
		Lists:       check.Label{Name: "Failing checks", Value: failingChecks},
		For:         5 * time.Minute,
		MutedBy:     check.AnyMute,
		ExplainedBy: []check.Explanation{check.EtcdMemberDown, check.EtcdNotJoined, check.KubeletDown},
		Probed:      true,
		Guide: check.Guide{
			Meaning: "One API server does not answer or fails /readyz, while another works, and neither its node, its etcd member nor its static pod is known to be the reason.",
			Names:   serverNames,
			Fix:     "Take it out of a load balancer that does not check it, and leave the other control-plane nodes alone until it is back.",
			Proof:   finding.Step{Say: "The output ends in `readyz check passed`.", Run: "kubectl --server https://{address}:6443 --tls-server-name kubernetes.default.svc get --raw '/readyz?verbose'"},
		},
	}},
}

const serverNames = "NAME is the address and port in the alert."

func noWayIn(c *state.Cluster, f *finding.Finding) bool {
	endpoint := c.Kube.APIServers.Data.Endpoint
	return f.Severity == finding.Critical && (endpoint == nil || endpoint.Err != nil || !endpoint.Ready)
}

func failingChecks(c *state.Cluster, f *finding.Finding) string {
	probes := c.Kube.APIServers.Data
	for _, probe := range append(slices.Clip(probes.Instances), probes.Configured) {
		if probe.Address == f.Subject && probe.Err == nil {
			return strings.Join(probe.FailingChecks, " ")
		}
	}
	return ""
}

var (
	apiServerLabels       = []string{"node", "address"}
	apiServerUp           = metric.Gauge("apiserver_up", "1 when the API server instance answers. Where no instance can be dialled, the configured server stands in, with no node.", apiServerLabels...)
	apiServerReady        = metric.Gauge("apiserver_ready", "1 when the instance passes /readyz. Absent when it gives no verdict.", apiServerLabels...)
	apiServerCheckFailing = metric.Gauge("apiserver_check_failing", "1, only while the instance fails that check of /readyz.", "node", "address", "check")
)

const (
	certificateRejected finding.Cause = "certificate_rejected"
	etcdCheckFailing    finding.Cause = "etcd_check_failing"
	routeBroken         finding.Cause = "route_broken"
)

var APIServerDown = &check.Problem{
	ID:     "apiserver_down",
	Title:  "An API server does not answer",
	Impact: "The others carry its load. With none left, nothing in the cluster can be read or changed.",
	Steps:  readAPIServerLog,
	Causes: []finding.CauseEntry{{Cause: cause.NodeDown, Meaning: running.NodeDown.Meaning, Steps: running.NodeDown.Steps}, badCertificate, {
		Cause:   routeBroken,
		Meaning: "Every API server is ready at its own address. What fails is the address that the exporter was given, which leads to them.",
		Steps: []finding.Step{
			{Say: "For the in-cluster address, check kube-proxy or its replacement on the node of the exporter.", Run: "kubectl get pods -A -o wide | grep -e talos-health-exporter -e kube-proxy -e cilium"},
			{Say: "For KubePrism, check that the node has it enabled, on that port. For a name or a load balancer, check that."},
		},
	}},
	Explains: noneReady,
}

var APIServerNotReady = &check.Problem{
	ID:     "apiserver_not_ready",
	Title:  "An API server is not ready",
	Impact: "Requests that reach it fail or get stale answers.",
	Steps:  readAPIServerLog,
	Causes: []finding.CauseEntry{{
		Cause:   etcdCheckFailing,
		Meaning: "It cannot read from etcd.",
		Steps: []finding.Step{
			readEtcdService,
			{Say: "Read the log of the latest etcd container on {node}.", Run: "ssh {address} 'sudo crictl logs --tail 50 $(sudo crictl ps -aq --latest --name etcd)'"},
		},
	}},
	Family: cause.ContainerMessage, Only: cause.OfRunningAPIServer,
	Explains: noneReady,
}

var (
	readEtcdService  = finding.Step{Say: "See what the etcd service on {node} last did.", Run: "talosctl -n {address} service etcd"}
	readAPIServerLog = []finding.Step{
		{Say: "Find the kube-apiserver container on {node}, then read its log with talosctl logs -k.", Run: "talosctl -n {address} containers -k | grep kube-apiserver"},
		{Say: "Read the log of the latest kube-apiserver container on {node}.", Run: "ssh {address} 'sudo crictl logs --tail 50 $(sudo crictl ps -aq --latest --name kube-apiserver)'"},
	}
	badCertificate = finding.CauseEntry{
		Cause:   certificateRejected,
		Meaning: "Something answers there, with a certificate that has expired, lacks that name, or is not from the cluster's CA.",
		Steps: []finding.Step{
			{Say: "Look at the certificate.", Run: "openssl s_client -connect {name} </dev/null | openssl x509 -noout -issuer -dates -ext subjectAltName"},
			{Say: "Add a missing name to the certificate of the API server, on Talos under cluster.apiServer.certSANs. Renew an expired certificate."},
		},
	}
)

func judgeInstances(c *state.Cluster, r *check.Result) {
	s := serversOf(c, r)
	for _, probe := range s.watched(c) {
		judgeAPIServer(c, r, probe, finding.CriticalIf(s.noneWorks))
	}
}

func judgeAPIServer(c *state.Cluster, r *check.Result, probe state.Probe, severity finding.Severity) {
	n := c.Node(probe.Node)
	about := finding.Labels{Severity: severity, Node: probe.Node, Subject: probe.Address}
	target := n.TargetObject("", probe.Address)
	r.SetBool(apiServerUp, probe.Err == nil, probe.Node, probe.Address)

	switch {
	case probe.Err != nil:
		r.Set(apiServerReady, 0, probe.Node, probe.Address)
		about.Cause = certificateCause(probe.Err)
		if n != nil && n.Dead() {
			about.Cause = cause.NodeDown
		} else if about.Cause == finding.Unknown && allReady(c.Kube.APIServers.Data.Instances) {
			about.Cause = routeBroken
		}
		r.Report(APIServerDown, about, target, probe.Since, probe.Err.Error())
	case probe.Undecided != nil:
		r.Uncheck(probe.Node, "readiness of "+probe.Address+": "+probe.Undecided.Error())
	case probe.Ready:
		r.Set(apiServerReady, 1, probe.Node, probe.Address)
	default:
		r.Set(apiServerReady, 0, probe.Node, probe.Address)
		for _, failing := range probe.FailingChecks {
			r.Set(apiServerCheckFailing, 1, probe.Node, probe.Address, failing)
			if strings.HasPrefix(failing, "etcd") {
				about.Cause = etcdCheckFailing
			}
		}
		run := running.State{Cause: about.Cause}
		if about.Cause == "" && n != nil {
			run = running.FollowCorePod(c, r, n, state.KubeAPIServer, probe.Since)
		}
		about.Cause = run.Cause
		r.Report(APIServerNotReady, about, target, probe.Since, describeUnready(probe), run.Logged)
	}
}

func allReady(instances []state.Probe) bool {
	return len(instances) > 0 && !slices.ContainsFunc(instances, func(probe state.Probe) bool { return probe.Err != nil || !probe.Ready })
}

var noneReady = []check.Link{
	{Effects: []finding.Problem{"cluster_endpoint_down"}, Causes: []finding.Cause{noInstanceReady}, Anywhere: true},
	running.Outage(func(_ *state.Cluster, root *finding.Finding) bool { return root.Severity == finding.Critical }),
}
