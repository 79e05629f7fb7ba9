package apiserver

import (
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var credentialCheck = &check.Check{
	Collector: "credential",
	Uses:      []state.Input{state.Nodes, state.Services},
	Gauges:    []*metric.Desc{credentialIssued, credentialExpiry},
	Problems:  []*check.Problem{CredentialExpiring},
	Judge:     judgeCredentials,
}

var (
	credentialIssued = metric.Gauge("credential_issued_timestamp_seconds", "When the exporter's client certificate for talos or kubernetes became valid.", "credential")
	credentialExpiry = metric.Gauge("credential_expiry_timestamp_seconds", "When the exporter's client certificate for talos or kubernetes expires.", "credential")
)

var CredentialExpiring = &check.Problem{
	ID:     "credential_expiring",
	Title:  "The exporter's credential is about to expire",
	Impact: "Once it does, the exporter is blind to that API.",
	Steps: []finding.Step{
		{"A talosconfig from a Talos ServiceAccount renews itself while etcd and Kubernetes work. Renew any other with an admin credential.", "talosctl -n {address} config new reader.talosconfig --roles os:reader --crt-ttl 8760h"},
		{Say: "Put the new credential where the exporter reads the old one. A talosconfig is reloaded without a restart."},
	},
}

// The dates come from files, so they are known while the APIs are not.
func judgeCredentials(c *state.Cluster, r *check.Result) {
	if c.Talos != nil {
		judgeCredential(c, r, "talos", c.Talos.CredentialIssued, c.Talos.CredentialExpiry)
	}
	if c.Kube != nil {
		judgeCredential(c, r, "kubernetes", c.Kube.CredentialIssued, c.Kube.CredentialExpiry)
	}
}

func judgeCredential(c *state.Cluster, r *check.Result, name string, issued, expiry time.Time) {
	if expiry.IsZero() {
		return
	}
	r.SetTime(credentialIssued, issued, name)
	r.SetTime(credentialExpiry, expiry, name)
	// Talos renews a six-hour certificate in its last sixth, so an eighth left
	// means that the renewal is overdue.
	notice := c.Config.Thresholds.CertificateExpiry
	if !issued.IsZero() {
		notice = min(notice, expiry.Sub(issued)/8)
	}
	if expiry.Sub(c.Now) >= notice {
		return
	}
	target := c.WorkingControlPlane(nil).Target()
	if name != "talos" {
		target.Platform = finding.NotTalos
	}
	r.Report(CredentialExpiring, finding.Labels{Subject: name}, target, check.NoStart, describeExpiry(c, expiry))
}
