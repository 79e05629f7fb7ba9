package apiserver

import (
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var apiServiceCheck = &check.Check{
	Collector: "apiservice",
	Needs:     []state.Input{state.APIServices},
	Gauges:    []*metric.Desc{apiServiceAvailable},
	Problems:  []*check.Problem{APIServiceUnavailable},
	Judge:     judgeAPIServices,

	Alerts: []check.Alert{{
		Name:        "TalosAPIServiceUnavailable",
		Summary:     "An aggregated API is unavailable.",
		Description: "Aggregated API {apiservice} is unavailable.",
		Labels:      []check.Label{check.BySubject("apiservice")},
		Next:        "kubectl describe apiservice {subject}",
		For:         10 * time.Minute,
		MutedBy:     check.ClusterMutes,
		Guide: check.Guide{
			Meaning: "An APIService's Available condition is not true.",
			Names:   serviceNames,
			Fix:     "Bring its backend up, or delete the APIService if its application was removed.",
			Proof:   finding.Step{Say: "AVAILABLE is True for each.", Run: "kubectl get apiservices"},
		},
	}},
}

var apiServiceAvailable = metric.Gauge("apiservice_available", "1 when the aggregated API is available.", "apiservice")

const discoveryFailed finding.Cause = "discovery_failed"

var APIServiceUnavailable = &check.Problem{
	ID:     "apiservice_unavailable",
	Title:  "An aggregated API is unavailable",
	Impact: "Its clients fail, such as autoscalers for metrics.k8s.io, and deleted namespaces stay Terminating.",
	Steps:  []finding.Step{readServiceEndpoints},
	Causes: []finding.CauseEntry{
		{Cause: cause.ServiceNotFound, Meaning: "Its Service, or the port that it names, does not exist.", Steps: []finding.Step{
			{Say: "Look for the Service.", Run: "kubectl -n {namespace} get service {name}"},
			{Say: "Reinstall what serves this API. If that was removed on purpose, delete the APIService too."},
		}},
		{Cause: cause.BackendDown, Meaning: "Its Service has no ready pod.", Steps: []finding.Step{
			readServiceEndpoints, {Say: "Find the pod that is not ready, then read its log.", Run: "kubectl -n {namespace} get pods -o wide"},
		}},
		{Cause: discoveryFailed, Meaning: "It has a ready pod, but the API server's call to that pod fails.", Steps: []finding.Step{
			readServiceEndpoints, {Say: "The evidence holds the error. A timeout means that control-plane nodes cannot reach the pod network."},
		}},
	},
}

var readServiceEndpoints = finding.Step{
	Say: "See which pods stand behind the Service.",
	Run: "kubectl -n {namespace} get endpointslices -l kubernetes.io/service-name={name} -o wide",
}

var apiServiceCauses = map[string]finding.Cause{
	"ServiceNotFound":      cause.ServiceNotFound,
	"ServicePortError":     cause.ServiceNotFound,
	"EndpointsNotFound":    cause.BackendDown,
	"MissingEndpoints":     cause.BackendDown,
	"FailedDiscoveryCheck": discoveryFailed,
}

func judgeAPIServices(c *state.Cluster, r *check.Result) {
	for _, api := range c.Kube.APIServices.Data {
		if c.Config.Ignore.APIServices.Match(api.Name) {
			continue
		}
		r.SetBool(apiServiceAvailable, api.Available, api.Name)
		if !api.Available {
			r.Report(APIServiceUnavailable, finding.Labels{Cause: apiServiceCauses[api.Reason], Subject: api.Name},
				finding.Target{Namespace: api.ServiceNamespace, Name: api.ServiceName}, api.Since, api.Reason+": "+api.Message)
		}
	}
}
