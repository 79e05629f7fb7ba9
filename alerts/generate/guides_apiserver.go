package main

import "github.com/taloshealthexporter/talos-health-exporter/internal/finding"

const (
	serverNames  = "NAME is the address and port in the alert."
	serviceNames = "NAMESPACE and NAME are those of the Service behind it."
	leaseNames   = "NAMESPACE and NAME are those of the lease."
)

var apiServerGuides = map[string]guide{
	"TalosAPIServerNoneReady": {
		problems: []finding.Problem{"apiserver_down", "apiserver_not_ready"},
		meaning:  "No API server passes /readyz, and etcd is not known to be the reason. When nothing at all answers on the control plane, the alert waits ten minutes longer, since that is also how a cold start looks. Rule out the exporter's own network first.",
		names:    serverNames,
		fix:      "If all failed at once, undo what they share: the latest change to their arguments, admission or audit configuration, or an expired certificate. Fix one node first. `talosctl` works without Kubernetes.",
		proof:    finding.Step{Say: "The output ends in `readyz check passed`.", Run: "kubectl --server https://{address}:6443 --tls-server-name kubernetes.default.svc get --raw '/readyz?verbose'"},
	},
	"TalosAPIServerUnhealthy": {
		problems: []finding.Problem{"apiserver_down", "apiserver_not_ready"},
		meaning:  "One API server does not answer or fails /readyz, while another works, and neither its node, its etcd member nor its static pod is known to be the reason.",
		names:    serverNames,
		fix:      "Take it out of a load balancer that does not check it, and leave the other control-plane nodes alone until it is back.",
		proof:    finding.Step{Say: "The output ends in `readyz check passed`.", Run: "kubectl --server https://{address}:6443 --tls-server-name kubernetes.default.svc get --raw '/readyz?verbose'"},
	},
	"TalosClusterEndpointDown": {
		problems: []finding.Problem{"cluster_endpoint_down"},
		meaning:  "An API server is ready, but the address in the cluster's configuration does not lead to one. Talos nodes that use KubePrism carry on, which can hide the fault.",
		names:    serverNames,
		fix:      "Fix the VIP, the load balancer or its DNS name. If only the exporter cannot reach it, open that path.",
		proof:    finding.Step{Say: "The answer through the endpoint is `ok`.", Run: "kubectl get --raw /readyz"},
	},
	"TalosAPIServerCertificateExpiring": {
		problems: []finding.Problem{"certificate_expiring"},
		meaning:  "The certificate that an API server presents expires within `thresholds.certificate_expiry`, by default 14 days.",
		fix:      "Renew it on each control-plane node, one at a time.",
		proof:    finding.Step{Say: "The date is months away.", Run: "openssl s_client -connect {address}:6443 </dev/null | openssl x509 -noout -enddate"},
	},
	"TalosWebhookFailingClosed": {
		problems: []finding.Problem{"webhook_failing"},
		meaning:  "A webhook with `failurePolicy: Fail` has no backend, or calls to it keep failing, for longer than an install takes. The webhooks of one configuration share an alert.",
		names:    serviceNames,
		fix:      "Bring the backend up, or delete the configuration if its application was removed. A webhook that matches pods can block its own backend. Then save the configuration, set its `failurePolicy` to `Ignore` until the backend runs, and know that its policy is off meanwhile.",
		proof:    finding.Step{Say: "No finding names the webhook, and a request that it matches succeeds.", Run: "talos-health-exporter check"},
	},
	"TalosWebhookFailingOpen": {
		problems: []finding.Problem{"webhook_failing"},
		meaning:  "A webhook with `failurePolicy: Ignore` has no backend, or calls to it keep failing, for longer than an install takes. No client sees an error. The webhooks of one configuration share an alert.",
		names:    serviceNames,
		fix:      "Bring the backend up, or delete the configuration if its application was removed. Objects admitted meanwhile were neither checked nor changed, so recreate the pods that should have had a sidecar or a default.",
		proof:    finding.Step{Say: "No finding names the webhook.", Run: "talos-health-exporter check"},
	},
	"TalosAPIServiceUnavailable": {
		problems: []finding.Problem{"apiservice_unavailable"},
		meaning:  "An APIService's Available condition is not true.",
		names:    serviceNames,
		fix:      "Bring its backend up, or delete the APIService if its application was removed.",
		proof:    finding.Step{Say: "AVAILABLE is True for each.", Run: "kubectl get apiservices"},
	},
	"TalosLeaseNotRenewed": {
		problems: []finding.Problem{"lease_not_renewed"},
		meaning:  "A leader lease has run out, and no candidate has taken it, although the API server works.",
		names:    leaseNames,
		fix:      "Bring one candidate up. It takes the lease within seconds, and the lease itself needs no repair.",
		proof:    finding.Step{Say: "The lease has a holder, and the time moves on between two runs.", Run: "kubectl -n {namespace} get lease {name} -o jsonpath='{.spec.holderIdentity} {.spec.renewTime}'"},
	},
	"TalosLeaseFlapping": {
		problems: []finding.Problem{"lease_flapping"},
		meaning:  "The lease keeps changing hands, for longer than a rolling upgrade explains, and writes to etcd are not known to be slow.",
		names:    leaseNames,
		fix:      "Fix what makes the leader exit: too little CPU or memory, or a poor path to the API server. Longer lease timeouts only hide it.",
		proof:    finding.Step{Say: "The count stands still for ten minutes.", Run: "kubectl -n {namespace} get lease {name} -o jsonpath='{.spec.leaseTransitions}'"},
	},
}
