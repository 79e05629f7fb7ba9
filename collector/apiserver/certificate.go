package apiserver

import (
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var certificateCheck = &check.Check{
	Collector: "apiserver",
	Needs:     []state.Input{state.APIServers},
	Uses:      []state.Input{state.Nodes},
	Gauges:    []*metric.Desc{apiServerCertExpiry},
	Problems:  []*check.Problem{CertificateExpiring},
	Judge:     judgeCertificates,

	Alerts: []check.Alert{{
		Name:        "TalosAPIServerCertificateExpiring",
		Summary:     "An API server's certificate is about to expire.",
		Description: "An API server's certificate is about to expire, or has.",
		Lists:       check.BySubject("Addresses"),
		For:         15 * time.Minute,
		Guide: check.Guide{
			Meaning: "The certificate that an API server presents expires within `thresholds.certificate_expiry`, by default 14 days.",
			Fix:     "Renew it on each control-plane node, one at a time.",
			Proof:   finding.Step{Say: "The date is months away.", Run: "openssl s_client -connect {address}:6443 </dev/null | openssl x509 -noout -enddate"},
		},
	}},
}

var apiServerCertExpiry = metric.Gauge("apiserver_certificate_expiry_timestamp_seconds", "When the serving certificate at that address expires.", apiServerLabels...)

var CertificateExpiring = &check.Problem{
	ID:       "certificate_expiring",
	Predicts: true,
	Title:    "An API server's certificate is about to expire",
	Impact:   "Once it does, every client refuses that server.",
	Steps: []finding.Step{
		{Say: "Talos renews this certificate by itself, so look for the controller that fails to.", Run: "talosctl -n {address} logs controller-runtime | grep ERROR | tail"},
		{Say: "See what is due on {node}. Then run kubeadm certs renew all there, and restart its control-plane pods.", Run: "ssh {address} sudo kubeadm certs check-expiration"},
	},
}

func judgeCertificates(c *state.Cluster, r *check.Result) {
	s := serversOf(c, r)
	for _, probe := range s.watched(c) {
		r.SetTime(apiServerCertExpiry, probe.CertificateExpiry, probe.Node, probe.Address)
		if !probe.CertificateExpiry.IsZero() && probe.CertificateExpiry.Sub(c.Now) < c.Config.Thresholds.CertificateExpiry {
			r.Report(CertificateExpiring, finding.Labels{Node: probe.Node, Subject: probe.Address},
				c.Node(probe.Node).TargetObject("", probe.Address), check.NoStart, describeExpiry(c, probe.CertificateExpiry))
		}
	}
	if endpoint := c.Kube.APIServers.Data.Endpoint; endpoint != nil && !s.has(endpoint.Address) {
		r.SetTime(apiServerCertExpiry, endpoint.CertificateExpiry, "", endpoint.Address)
	}
}

func describeExpiry(c *state.Cluster, expiry time.Time) string {
	if expiry.Before(c.Now) {
		return "the certificate expired at " + expiry.UTC().Format(time.RFC3339)
	}
	return "the certificate expires at " + expiry.UTC().Format(time.RFC3339)
}
