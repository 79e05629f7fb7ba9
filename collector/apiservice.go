package collector

import (
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var apiServiceCollector = Collector{
	Name:    "apiservice",
	Summary: "Aggregated APIs, such as metrics.k8s.io",
	Kube:    []state.Input{state.APIServices},
	Metrics: []*metric.Desc{apiServiceAvailable},
	collect: collectAPIServices,
}

var apiServiceCauses = map[string]finding.Cause{
	"ServiceNotFound":      finding.ServiceNotFound,
	"ServicePortError":     finding.ServiceNotFound,
	"EndpointsNotFound":    finding.BackendDown,
	"MissingEndpoints":     finding.BackendDown,
	"FailedDiscoveryCheck": finding.DiscoveryFailed,
}

func collectAPIServices(c *Cluster, r *Result) {
	if !r.needKube(c, state.APIServices) {
		return
	}
	for _, api := range c.Kube.APIServices.Data {
		if c.Config.Ignore.APIServices.Match(api.Name) {
			continue
		}
		r.setBool(apiServiceAvailable, api.Available, api.Name)
		if !api.Available {
			r.report(labels{Problem: finding.APIServiceUnavailable, Cause: apiServiceCauses[api.Reason], Subject: api.Name},
				finding.Target{Namespace: api.ServiceNamespace, Name: api.ServiceName}, api.Since, api.Reason+": "+api.Message)
		}
	}
}
