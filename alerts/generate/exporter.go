package main

import (
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/alerting"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// ownExpressions are for the alerts that the exporter cannot raise about itself.
var ownExpressions = map[*alerting.Definition]string{
	exporterAbsent: "group by (cluster) (present_over_time(talos_health_build_info[1d])) unless on (cluster) (talos_health_build_info or talos_health:renamed)" +
		" or absent_over_time(talos_health_build_info[1d])",
	// A short life is mostly missed by the scrapes, so fewer restarts count once it stays away.
	exporterCrashLooping: "group by (cluster) (changes(talos_health_start_timestamp_seconds[30m]) >= 3" +
		" or changes(talos_health_start_timestamp_seconds[30m]) == 2 unless on (cluster) present_over_time(talos_health_start_timestamp_seconds[2m]))",
}

const findExporter = "kubectl get pods -A -o wide -l app.kubernetes.io/name=talos-health-exporter"

// The wait outlasts a cold start, which an exporter in the cluster shares.
var exporterAbsent = alerting.NewDefinition(check.Alert{
	Name:        "TalosHealthExporterAbsent",
	Summary:     "The exporter is not being scraped.",
	Description: "No replica of talos-health-exporter is being scraped, so none of its alerts can start.",
	For:         15 * time.Minute,
	Next:        findExporter,
	Guide: check.Guide{
		Meaning: "Prometheus has no series from the exporter of a cluster that had one in the last day, or from any exporter at all.",
		Impact:  "No other alert can start for that cluster. The whole cluster may be down.",
		Diagnosis: []finding.Step{
			{Say: "If this gets no answer, the cluster is down, and not only the exporter.", Run: "kubectl get --raw /readyz"},
			{Say: "If the pod is Ready, read the error on the Targets page of Prometheus.", Run: findExporter},
			{Say: "If not, read its log.", Run: "kubectl -n {namespace} logs -l app.kubernetes.io/name=talos-health-exporter --tail 50"},
		},
		Names: "NAMESPACE is the exporter's.",
		Fix:   "Bring the exporter up, or open its port to Prometheus in the nodes' ingress firewall. For a cluster that was retired, silence the alert for a day.",
		Proof: finding.Step{Say: "The exporter is Ready, and `talos_health_build_info` has a series for the cluster again.", Run: findExporter},
	},
})

var exporterCrashLooping = alerting.NewDefinition(check.Alert{
	Name:        "TalosHealthExporterCrashLooping",
	Summary:     "The exporter keeps restarting.",
	Description: "A replica of talos-health-exporter keeps restarting, so its alerts may never start.",
	For:         time.Minute,
	Next:        findExporter,
	Guide: check.Guide{
		Meaning: "One replica has restarted three times in 30 minutes, or twice and has not come back.",
		Impact:  "An alert's wait begins again whenever the exporter is away for two minutes, and faults that come and go are not noticed.",
		Diagnosis: []finding.Step{
			{Say: "See how its last run ended.", Run: "kubectl -n {namespace} describe pods -l app.kubernetes.io/name=talos-health-exporter"},
			{Say: "Read the log of that run.", Run: "kubectl -n {namespace} logs -l app.kubernetes.io/name=talos-health-exporter --previous --tail 50"},
		},
		Names: "NAMESPACE is the exporter's.",
		Fix:   "For OOMKilled, raise its memory limit. For a panic, report the log.",
		Proof: finding.Step{Say: "Its count of restarts has stopped rising. The alert ends within 30 minutes.", Run: findExporter},
	},
})
