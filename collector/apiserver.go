package collector

import (
	"cmp"
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var apiServerCollector = Collector{
	Name:    "apiserver",
	Summary: "Each kube-apiserver, the cluster's endpoint, and writes to etcd",
	Kube:    []state.Input{state.Nodes, state.Kubeadm, state.APIServers, state.APIServerCounts},
	Metrics: []*metric.Desc{
		apiServerUp, apiServerReady, apiServerCheckFailing, apiServerCertExpiry, clusterEndpointUp, clusterEndpointReady,
		etcdWrites, etcdSlowWrites, etcdFailedWrites, etcdWritesSlow, etcdWritesFailing,
	},
	collect: collectAPIServers,
}

func collectAPIServers(c *Cluster, r *Result) {
	if !r.needKube(c, state.APIServers) {
		return
	}
	probes := c.Kube.APIServers.Data
	servers := slices.Clone(probes.Instances)
	dialable := slices.ContainsFunc(servers, func(probe state.Probe) bool { return probe.EverAnswered })
	servers = slices.DeleteFunc(servers, func(probe state.Probe) bool {
		switch {
		case !dialable:
			r.skip(probe.Node, "API server instances cannot be dialled from here, so the configured server stands in")
		case !probe.EverAnswered && probe.Advertised && certificateCause(probe.Err) == finding.Unknown:
			r.skip(probe.Node, "its API server runs, and cannot be dialled from here")
		default:
			return false
		}
		return true
	})
	// The configured server is shown when nothing else speaks for it.
	isConfigured := func(probe state.Probe) bool { return probe.Address == probes.Configured.Address }
	if !dialable || (probes.Configured.Err != nil && !slices.ContainsFunc(servers, isConfigured) && (probes.Endpoint == nil || !isConfigured(*probes.Endpoint))) {
		servers = append(servers, probes.Configured)
	}

	// A server that gives no verdict may well be ready.
	working := slices.IndexFunc(servers, func(probe state.Probe) bool { return probe.Err == nil && (probe.Ready || probe.Undecided != nil) })
	noneWorks := working < 0 && (probes.Configured.Err != nil || !probes.Configured.Ready)
	for _, probe := range servers {
		if !c.Config.Ignore.Nodes.Match(probe.Node) || probe.Node == "" {
			judgeAPIServer(c, r, probe, criticalIf(noneWorks))
		}
	}

	switch endpoint := probes.Endpoint; {
	case endpoint == nil:
		r.skip("", "the cluster's endpoint is not known; --kube.cluster-endpoint names it")
	case !endpoint.EverAnswered && !probes.EndpointGiven && (!dialable || onlyForNodes(*endpoint)):
		r.skip("", "the cluster's endpoint "+endpoint.Address+" cannot be dialled from here")
	case !endpoint.EverAnswered && resolverFailed(endpoint.Err):
		r.uncheck("", "the cluster's endpoint: "+endpoint.Err.Error())
	default:
		var peer state.Probe
		if working >= 0 {
			peer = servers[working]
		}
		judgeClusterEndpoint(c, r, *endpoint, peer, noneWorks)
		if !slices.ContainsFunc(servers, func(probe state.Probe) bool { return probe.Address == endpoint.Address }) {
			r.setTime(apiServerCertExpiry, endpoint.CertificateExpiry, "", endpoint.Address)
		}
	}
	judgeEtcdWrites(c, r)
}

// onlyForNodes reports an endpoint that may mean something only on the nodes: a
// name from their hosts files, as with kind and minikube, or a proxy on each.
func onlyForNodes(endpoint state.Probe) bool {
	host, _, _ := net.SplitHostPort(endpoint.Address)
	// Any failure counts: systemd-resolved answers SERVFAIL for a name with no dot.
	return errors.As(endpoint.Err, new(*net.DNSError)) || slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, host)
}

// resolverFailed reports an error that says nothing about the name that was asked for.
func resolverFailed(err error) bool {
	lookUp, failed := errors.AsType[*net.DNSError](err)
	return failed && !lookUp.IsNotFound
}

func judgeAPIServer(c *Cluster, r *Result, probe state.Probe, severity finding.Severity) {
	n := c.node(probe.Node)
	about := labels{Severity: severity, Node: probe.Node, Subject: probe.Address}
	target := n.targetObject("", probe.Address)
	r.setBool(apiServerUp, probe.Err == nil, probe.Node, probe.Address)
	judgeServingCertificate(c, r, probe, target)

	switch {
	case probe.Err != nil:
		r.set(apiServerReady, 0, probe.Node, probe.Address)
		about.Problem, about.Cause = finding.APIServerDown, certificateCause(probe.Err)
		if n != nil && n.dead() {
			about.Cause = finding.NodeDown
		} else if about.Cause == finding.Unknown && allReady(c.Kube.APIServers.Data.Instances) {
			about.Cause = finding.RouteBroken
		}
		r.report(about, target, probe.Since, probe.Err.Error())
	case probe.Undecided != nil:
		r.uncheck(probe.Node, "readiness of "+probe.Address+": "+probe.Undecided.Error())
	case probe.Ready:
		r.set(apiServerReady, 1, probe.Node, probe.Address)
	default:
		r.set(apiServerReady, 0, probe.Node, probe.Address)
		about.Problem = finding.APIServerNotReady
		for _, check := range probe.FailingChecks {
			r.set(apiServerCheckFailing, 1, probe.Node, probe.Address, check)
			if strings.HasPrefix(check, "etcd") {
				about.Cause = finding.EtcdCheckFailing
			}
		}
		r.report(about, target, probe.Since, describeUnready(probe))
	}
}

func allReady(instances []state.Probe) bool {
	return len(instances) > 0 && !slices.ContainsFunc(instances, func(probe state.Probe) bool { return probe.Err != nil || !probe.Ready })
}

func describeUnready(probe state.Probe) string {
	return "/readyz fails: " + cmp.Or(strings.Join(probe.FailingChecks, ", "), "it names no check")
}

func certificateCause(err error) finding.Cause {
	if err != nil && strings.Contains(err.Error(), "x509: ") {
		return finding.CertificateRejected
	}
	return finding.Unknown
}

func judgeServingCertificate(c *Cluster, r *Result, probe state.Probe, target finding.Target) {
	r.setTime(apiServerCertExpiry, probe.CertificateExpiry, probe.Node, probe.Address)
	if !probe.CertificateExpiry.IsZero() && probe.CertificateExpiry.Sub(c.Now) < c.Config.Thresholds.CertificateExpiry {
		r.report(labels{Problem: finding.CertificateExpiring, Node: probe.Node, Subject: probe.Address}, target, noStart, describeExpiry(c, probe.CertificateExpiry))
	}
}

func describeExpiry(c *Cluster, expiry time.Time) string {
	if expiry.Before(c.Now) {
		return "the certificate expired at " + expiry.UTC().Format(time.RFC3339)
	}
	return "the certificate expires at " + expiry.UTC().Format(time.RFC3339)
}

func judgeClusterEndpoint(c *Cluster, r *Result, endpoint, peer state.Probe, noneWorks bool) {
	r.setBool(clusterEndpointUp, endpoint.Err == nil, endpoint.Address)
	if endpoint.Err == nil && endpoint.Undecided != nil {
		r.uncheck("", "readiness of "+endpoint.Address+": "+endpoint.Undecided.Error())
		return
	}
	ready := endpoint.Err == nil && endpoint.Ready
	r.setBool(clusterEndpointReady, ready, endpoint.Address)
	// An endpoint that passes on the answer of failing servers does its own job.
	if ready || (endpoint.Err == nil && noneWorks) {
		return
	}
	about := labels{Problem: finding.ClusterEndpointDown, Severity: finding.Critical, Cause: certificateCause(endpoint.Err), Subject: endpoint.Address}
	if noneWorks {
		about.Cause = finding.NoInstanceReady
	}
	evidence := "it leads to an API server whose " + describeUnready(endpoint)
	if endpoint.Err != nil {
		evidence = endpoint.Err.Error()
	}
	target := c.node(peer.Node).targetObject("", endpoint.Address)
	target.Peer = peer.Address
	r.report(about, target, endpoint.Since, evidence)
}
