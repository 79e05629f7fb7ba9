package kube

import (
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var csrs = client.NewResource[certificatesv1.CertificateSigningRequest](certificatesv1.GroupName, "certificatesigningrequests")

func readServingCSRs(in *input) {
	table := newTable(in, client.Query{Resource: csrs, Fields: "spec.signerName=" + certificatesv1.KubeletServingSignerName}, slimServingCSR)
	in.fill = func(k *state.Kubernetes) { k.ServingCSRs.Data = table.Rows() }
}

func slimServingCSR(csr *certificatesv1.CertificateSigningRequest) *state.ServingCSR {
	node, fromNode := strings.CutPrefix(csr.Spec.Username, "system:node:")
	if !fromNode {
		return nil
	}
	slim := &state.ServingCSR{Name: redact.Name(csr.Name), Node: redact.Name(node), Created: csr.CreationTimestamp.Time, Pending: true}
	for _, condition := range csr.Status.Conditions {
		switch condition.Type {
		case certificatesv1.CertificateApproved:
			slim.Pending = false
		case certificatesv1.CertificateDenied, certificatesv1.CertificateFailed:
			slim.Pending, slim.Refusal = false, redact.Text(strings.TrimSpace(string(condition.Type)+" "+condition.Reason+" "+condition.Message))
		}
	}
	return slim
}
