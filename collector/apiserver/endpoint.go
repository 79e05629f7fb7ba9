package apiserver

import (
	"errors"
	"net"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/running"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var endpointCheck = &check.Check{
	Collector: "apiserver",
	Needs:     []state.Input{state.APIServers},
	Uses:      []state.Input{state.Nodes},
	Gauges:    []*metric.Desc{clusterEndpointUp, clusterEndpointReady},
	Problems:  []*check.Problem{ClusterEndpointDown},
	Judge:     judgeEndpoint,

	Alerts: []check.Alert{{
		Name:        "TalosClusterEndpointDown",
		Severity:    finding.Critical,
		Summary:     "The cluster's endpoint does not work.",
		Description: "The VIP or load balancer at {address} does not lead to a ready API server.",
		Labels:      []check.Label{check.BySubject("address")},
		Next:        "kubectl --server https://{peer} --tls-server-name kubernetes.default.svc get nodes",
		When:        check.IsCritical,
		For:         3 * time.Minute,
		MutedBy:     check.ClusterMutes,
		Judged: func(c *state.Cluster, hadInputs bool) bool {
			return hadInputs && c.Kube.APIServers.Data.Endpoint != nil && !outOfReach(c.Kube.APIServers.Data) && !neverReached(c.Kube.APIServers.Data)
		},
		Probed: true,
		Guide: check.Guide{
			Meaning: "An API server is ready, but the address in the cluster's configuration does not lead to one. Talos nodes that use KubePrism carry on, which can hide the fault.",
			Names:   serverNames,
			Fix:     "Fix the VIP, the load balancer or its DNS name. If only the exporter cannot reach it, open that path.",
			Proof:   finding.Step{Say: "The answer through the endpoint is `ok`.", Run: "kubectl get --raw /readyz"},
		},
	}, {
		Name:        "TalosClusterEndpointNeverReached",
		Summary:     "The exporter has never reached the cluster's endpoint.",
		Description: "The VIP or load balancer at {address} has never answered the exporter. It is down, or cannot be reached from there.",
		Labels:      []check.Label{check.BySubject("address")},
		Next:        "kubectl --server https://{name} get --raw /readyz",
		When:        func(_ *state.Cluster, f *finding.Finding) bool { return f.Cause == endpointNeverReached },
		For:         10 * time.Minute,
		MutedBy:     check.ClusterMutes,
		ExplainedBy: []check.Explanation{{Alert: "TalosClusterEndpointDown"}},
		Guide: check.Guide{
			Meaning: "The API servers work, and the endpoint that the cluster names has not answered since the exporter started. Many load balancers take no connections from their own backends.",
			Names:   serverNames,
			Fix:     "If it answers from elsewhere, give `--kube.cluster-endpoint` an address of it that the exporter can reach, or silence the finding. Otherwise fix the VIP or load balancer.",
		},
	}},
}

var (
	clusterEndpointUp    = metric.Gauge("cluster_endpoint_up", "1 when the cluster's VIP or load balancer answers.", "address")
	clusterEndpointReady = metric.Gauge("cluster_endpoint_ready", "1 when the API server behind the cluster's endpoint passes /readyz.", "address")
)

const (
	noInstanceReady      finding.Cause = "no_instance_ready"
	endpointNeverReached finding.Cause = "never_reached"
	endpointNameUnknown  finding.Cause = "name_not_found"
)

var repairEndpoint = []finding.Step{
	{Say: "Until it is back, reach an API server directly.", Run: "kubectl --server https://{peer} --tls-server-name kubernetes.default.svc get nodes"},
	{Say: "With a Talos VIP, exactly one control-plane node should list it among its addresses.", Run: "talosctl -n {address} get addresses"},
	{Say: "With kube-vip, one node should hold its lease.", Run: "kubectl --server https://{peer} --tls-server-name kubernetes.default.svc -n kube-system get leases"},
	{Say: "With a load balancer, check its backends and its health check. Talos answers 401 to a check without credentials, or 200 on /readyz where a KubeAuthenticationConfig allows that, as one made by Talos 1.14 does."},
}

var ClusterEndpointDown = &check.Problem{
	ID:     "cluster_endpoint_down",
	Title:  "The cluster's endpoint does not work",
	Impact: "kubectl fails, and so does every kubelet that depends on the VIP or load balancer.",
	Steps:  repairEndpoint,
	Causes: []finding.CauseEntry{badCertificate, {
		Cause:   noInstanceReady,
		Meaning: "No API server behind it is ready.",
		Steps:   []finding.Step{{Say: "Fix etcd and the API servers first. The endpoint follows them."}},
	}, {
		Cause:   endpointNameUnknown,
		Meaning: "DNS answers that its name does not exist.",
		Steps:   []finding.Step{repairEndpoint[0], {Say: "Restore the record for the name in the evidence. If it resolves elsewhere, it is the DNS server of the exporter that lacks it."}},
	}, {
		Cause:   endpointNeverReached,
		Title:   "The exporter has never reached the cluster's endpoint",
		Meaning: "It has not answered since the exporter started, although the API servers do. It is down, or there is no way to it from here, as when a load balancer does not hairpin.",
		Steps: append([]finding.Step{
			{Say: "Try it from where its users are.", Run: "kubectl --server https://{name} get --raw /readyz"},
			{Say: "If it answers there, give --kube.cluster-endpoint an address of it that the exporter can reach, or silence this finding. If not, it is down."},
		}, repairEndpoint...),
	}},
	Explains: []check.Link{{
		Effects: running.Clients, Causes: []finding.Cause{cause.APIServerUnreachable, cause.CertificateNameMismatch}, Anywhere: true,
		If: func(_ *state.Cluster, root, effect *finding.Finding) bool {
			return effect.Says("//" + root.Subject + "/")
		},
	}},
}

func judgeEndpoint(c *state.Cluster, r *check.Result) {
	probes, s := c.Kube.APIServers.Data, serversOf(c, r)
	switch endpoint := probes.Endpoint; {
	case endpoint == nil:
		r.Skip("", "the cluster's endpoint is not known; --kube.cluster-endpoint names it")
	case outOfReach(probes):
		r.Skip("", "the cluster's endpoint "+endpoint.Address+" cannot be dialled from here")
	case !endpoint.EverAnswered && resolverFailed(endpoint.Err):
		r.Uncheck("", "the cluster's endpoint: "+endpoint.Err.Error())
	default:
		judgeClusterEndpoint(c, r, *endpoint, s.working, s.noneWorks)
	}
}

func judgeClusterEndpoint(c *state.Cluster, r *check.Result, endpoint, peer state.Probe, noneWorks bool) {
	r.SetBool(clusterEndpointUp, endpoint.Err == nil, endpoint.Address)
	if endpoint.Err == nil && endpoint.Undecided != nil {
		r.Uncheck("", "readiness of "+endpoint.Address+": "+endpoint.Undecided.Error())
		return
	}
	ready := endpoint.Err == nil && endpoint.Ready
	r.SetBool(clusterEndpointReady, ready, endpoint.Address)
	// An endpoint that passes on the answer of failing servers does its own job.
	if ready || (endpoint.Err == nil && noneWorks) {
		return
	}
	about := finding.Labels{Severity: finding.Critical, Cause: certificateCause(endpoint.Err), Subject: endpoint.Address}
	if noneWorks {
		about.Cause = noInstanceReady
	} else if neverReached(c.Kube.APIServers.Data) {
		about.Severity, about.Cause = finding.Warning, endpointNeverReached
	} else if errors.As(endpoint.Err, new(*net.DNSError)) && !resolverFailed(endpoint.Err) {
		about.Cause = endpointNameUnknown
	}
	evidence := "it leads to an API server whose " + describeUnready(endpoint)
	if endpoint.Err != nil {
		evidence = endpoint.Err.Error()
	}
	target := c.Node(peer.Node).TargetObject("", endpoint.Address)
	target.Peer = peer.Address
	r.Report(ClusterEndpointDown, about, target, endpoint.Since, evidence)
}

// outOfReach reports an endpoint whose silence says nothing about it.
func outOfReach(probes state.APIServerProbes) bool {
	return !probes.Endpoint.EverAnswered && !probes.EndpointGiven && (!dialable(probes) || onlyForNodes(*probes.Endpoint))
}

// neverReached reports an endpoint that may be sound, since nobody has said that it can be dialled from here.
func neverReached(probes state.APIServerProbes) bool {
	endpoint := probes.Endpoint
	return endpoint.Err != nil && !endpoint.EverAnswered && certificateCause(endpoint.Err) == finding.Unknown &&
		!probes.EndpointGiven && endpoint.Address != probes.Configured.Address
}

// onlyForNodes reports an endpoint that may mean something only on the nodes: a
// name from their hosts files, as with kind and minikube, a proxy on each, or Omni's tunnel.
func onlyForNodes(endpoint state.Probe) bool {
	host, _, _ := net.SplitHostPort(endpoint.Address)
	// Any failure counts: systemd-resolved answers SERVFAIL for a name with no dot.
	return errors.As(endpoint.Err, new(*net.DNSError)) || slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, host) || state.InSideroLink(endpoint.Address)
}

// resolverFailed reports an error that says nothing about the name that was asked for.
func resolverFailed(err error) bool {
	lookUp, failed := errors.AsType[*net.DNSError](err)
	return failed && !lookUp.IsNotFound
}
