package collector

import (
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// TestMeasurements holds the values that rules and panels read, and that no finding shows.
func TestMeasurements(t *testing.T) {
	const instance, member = "{cp1,192.0.2.1:6443}", "{cp2,0000000000000002}"
	seconds := func(at time.Time) float64 { return float64(at.Unix()) }
	tell(t, []story{{
		name: "healthy",
		change: func(w *world) {
			counts := w.kube.APIServerCounts.Data[0]
			counts.EtcdWrites.Total, counts.SlowEtcdWrites.Total, counts.FailedEtcdWrites.Total = 900, 7, 3
			w.kube.Leases.Data[1].Transitions = 12
			w.talos.CredentialIssued, w.talos.CredentialExpiry = ago(time.Hour), now.Add(5*time.Hour)
		},
		series: series{
			"etcd_db_size_bytes" + member:                               1 << 20,
			"etcd_db_in_use_bytes" + member:                             1 << 19,
			"etcd_db_quota_bytes" + member:                              2 << 30,
			"apiserver_etcd_writes_total" + instance:                    900,
			"apiserver_etcd_slow_writes_total" + instance:               7,
			"apiserver_etcd_failed_writes_total" + instance:             3,
			"apiserver_etcd_failing" + instance:                         0,
			"apiserver_certificate_expiry_timestamp_seconds" + instance: seconds(now.AddDate(0, 6, 0)),
			"cluster_endpoint_ready{192.0.2.100:6443}":                  1,
			"lease_transitions_total{kube-system,kube-scheduler}":       12,
			"machine_boot_timestamp_seconds{w1}":                        seconds(longAgo),
			"credential_issued_timestamp_seconds{talos}":                seconds(ago(time.Hour)),
			"credential_expiry_timestamp_seconds{talos}":                seconds(now.Add(5 * time.Hour)),
		},
	}, {
		name:     "a kube-proxy short",
		change:   func(w *world) { w.deletePod("kube-proxy-w1") },
		findings: []string{"warning addon_not_ready pod_absent kube-proxy"},
		series:   series{"addon_desired_pods{kube-proxy}": 5, "addon_ready_pods{kube-proxy}": 4},
	}, {
		name:     "writes keep failing",
		change:   func(w *world) { w.kube.APIServerCounts.Data[0].FailedEtcdWrites = ongoing },
		findings: []string{"warning etcd_writes_failing unknown cp1 192.0.2.1:6443"},
		series:   series{"apiserver_etcd_failing" + instance: 1, "apiserver_etcd_slow" + instance: 0},
	}, {
		name: "a machine's faults",
		change: func(w *world) {
			w.machine("w1").Machine.Data.Unmet = []state.Condition{{Name: "network"}}
			w.machine("w1").Diagnostics.Data = []state.Diagnostic{{ID: "address-overlap"}}
			w.machine("cp1").MemoryBytes.Data = 1 << 30
		},
		findings: []string{
			"warning machine_not_ready unknown w1 network", "warning diagnostic_raised address_overlap w1 address-overlap", "warning node_undersized unknown cp1 memory",
		},
		series: series{
			"machine_condition_unmet{w1,network}": 1, "machine_diagnostic{w1,address-overlap}": 1, "machine_undersized{cp1,memory}": 1,
			"machine_condition_unmet{w2,network}": absent, "machine_undersized{cp1,disk}": absent,
		},
	}})
}
