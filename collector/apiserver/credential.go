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

	Alerts: []check.Alert{{
		Name:        "TalosHealthCredentialExpiring",
		Summary:     "The exporter's credential is about to expire.",
		Description: "The exporter's {credential} certificate is about to expire, or has.",
		Labels:      []check.Label{check.BySubject("credential")},
		Lists:       check.Label{Name: "Expiry", Value: expiryOf},
		For:         5 * time.Minute,
		Guide: check.Guide{
			Meaning: "The exporter's client certificate has under an eighth of its life left, and less than `thresholds.certificate_expiry`, by default 14 days. A Talos ServiceAccount's six-hour certificate is renewed with an hour left, so for that one the alert means that renewal has stopped.",
			Fix:     "Replace a certificate that you issued. For a Talos ServiceAccount, fix etcd and Kubernetes first, and check that the machine configuration still allows the exporter's namespace and role.",
			Proof:   finding.Step{Say: "With the exporter's talosconfig, this shows a new expiry date.", Run: "talosctl config info"},
		},
	}},
}

func expiryOf(c *state.Cluster, f *finding.Finding) string {
	if f.Subject == "talos" {
		return c.Talos.CredentialExpiry.UTC().Format(time.RFC3339)
	}
	return c.Kube.CredentialExpiry.UTC().Format(time.RFC3339)
}

var (
	credentialIssued = metric.Gauge("credential_issued_timestamp_seconds", "When the exporter's client certificate for talos or kubernetes became valid.", "credential")
	credentialExpiry = metric.Gauge("credential_expiry_timestamp_seconds", "When the exporter's client certificate for talos or kubernetes expires.", "credential")
)

var CredentialExpiring = &check.Problem{
	ID:       "credential_expiring",
	Predicts: true,
	Title:    "The exporter's credential is about to expire",
	Impact:   "Once it does, the exporter is blind to that API.",
	Steps: []finding.Step{
		{Say: "A talosconfig from a Talos ServiceAccount renews itself while etcd and Kubernetes work. Renew any other with an admin credential.", Run: "talosctl -n {address} config new reader.talosconfig --roles os:reader --crt-ttl 8760h"},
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
