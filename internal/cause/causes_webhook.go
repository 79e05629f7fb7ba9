package cause

import "github.com/taloshealthexporter/talos-health-exporter/internal/finding"

// Why the API server cannot use an admission webhook.
const (
	ServiceNotFound    finding.Cause = "service_not_found"
	BackendDown        finding.Cause = "backend_down"
	TLSError           finding.Cause = "tls_error"
	NetworkUnreachable finding.Cause = "network_unreachable"
	BadResponse        finding.Cause = "bad_response"
	Timeout            finding.Cause = "timeout"
)

const (
	listWebhooks       = "kubectl get mutatingwebhookconfigurations,validatingwebhookconfigurations -o custom-columns='KIND:.kind,NAME:.metadata.name,WEBHOOKS:.webhooks[*].name'"
	webhookEndpoints   = "kubectl -n {namespace} get endpointslices -l kubernetes.io/service-name={name}"
	webhookBackendLogs = "kubectl -n {namespace} logs service/{name} --all-containers --tail 50"
)

var webhookCauses = []finding.CauseEntry{
	{
		Cause:   ServiceNotFound,
		Meaning: "The webhook points at a Service, or a port of one, that is not there.",
		Steps: []finding.Step{
			{Say: "See whether the Service and its port exist by now. An install makes them within a minute or so.", Run: "kubectl -n {namespace} get service {name}"},
			{Say: "Find the configuration that holds the webhook.", Run: listWebhooks},
			{Say: "If its application was removed, delete that configuration. If not, install the application again."},
		},
		Patterns: []string{`services? "?[\w.-]+"? not found`, `no service port `},
	},
	{
		Cause:   NetworkUnreachable,
		Meaning: "The API server cannot open a connection to the webhook.",
		Steps: []finding.Step{
			{Say: "See which addresses the API server has to reach.", Run: webhookEndpoints},
			{Say: "Look for a policy that shuts out the control-plane hosts.", Run: "kubectl -n {namespace} get networkpolicies"},
			{Say: "Then check the CNI and kube-proxy on the control-plane nodes, any firewall on the way, and NO_PROXY for the API server."},
		},
		Patterns: []string{
			unreachableText, `while waiting for connection`, `address is not allowed`, `dial tcp: lookup `,
			`dial tcp\S* (\S+ ){0,2}(i/o timeout|connection timed out|operation (not permitted|was canceled)|permission denied|cannot assign)`,
			// The proxy or tunnel on the way failed, even if it is the one that refuses.
			proxyReplyText, `proxyconnect tcp`, `proxy error from \S+ while dialing`, `dial unix `, `no agent available`, `no backend available`,
			`dial timeout`, `error dialing backend: eof`, `no ssh tunnels`, `tunnel closed`, `ssh: rejected: connect failed \((connection timed out|no route)`,
		},
	},
	{
		Cause:   BackendDown,
		Meaning: "The Service of the webhook has no pod that takes connections.",
		Steps: []finding.Step{
			{Say: "See whether the Service has endpoints.", Run: webhookEndpoints},
			{Say: "See why its pods are not ready.", Run: "kubectl -n {namespace} get pods -o wide"},
			{Run: webhookBackendLogs},
		},
		Patterns: []string{`no endpoints available`, refusedText},
	},
	{
		Cause:   TLSError,
		Meaning: "The API server and the webhook cannot agree on TLS, mostly because the certificate is expired, misnamed or from another CA.",
		Steps: []finding.Step{
			{Say: "Find the configuration that holds the webhook.", Run: listWebhooks},
			{Say: "See what the webhook says about its certificate.", Run: webhookBackendLogs},
			{Say: "The certificate must name {name}.{namespace}.svc and be signed by the caBundle there. Issue it again, and restart the webhook."},
		},
		Patterns: []string{certificateText, `[ "]tls: `, `http response to https client`, `unable to (load root certificates|parse bytes as pem)`},
	},
	{
		Cause:   BadResponse,
		Meaning: "The webhook answers, but with an HTTP error or with something that is not a valid AdmissionReview.",
		Steps: []finding.Step{
			{Say: "See what the webhook makes of the requests.", Run: webhookBackendLogs},
			{Say: "Find its configuration, and check that the path and admissionReviewVersions suit the version that runs.", Run: listWebhooks},
		},
		Patterns: []string{
			`undecodable patch`, `unknown conversion`, `no kind "\S+" is registered`, `object "(kind|apiversion)" is missing`,
			`may not return response`, `unsupported patch type`, `unexpected response type`,
			`invalid webhook response`, `expected (webhook )?response`, `webhook response was absent`, `webhook returned (response|invalid)`, `an error on the server`,
			`the server (reported|could not find|rejected our|responded with|does not allow|is currently unable|has asked for|has received too many)`,
			`json parse error`, `couldn't get version/kind`, `cannot unmarshal`, `invalid character `, `unexpected end of json`, `illegal base64`,
			`in an unknown format`, `serializer for \S+.* doesn't exist`, `malformed http`, `status code:? [45]\d\d`,
		},
	},
	{
		Cause:   Timeout,
		Meaning: "The webhook did not answer in time. It may be slow, or packets to it may be dropped.",
		Steps: []finding.Step{
			{Say: "See whether requests arrive, and how long they take.", Run: webhookBackendLogs},
			{Say: "If none arrive, check the path from the control-plane hosts to these addresses.", Run: webhookEndpoints},
			{Say: "If they are slow, give the webhook more CPU or replicas, or raise its timeoutSeconds."},
		},
		Patterns: []string{deadlineText, `did not complete within`, `in the time allotted`, `timeout awaiting`},
	},
	{
		Cause:   finding.Other,
		Meaning: "Calls to the webhook fail with an error that the exporter does not know.",
		Steps:   []finding.Step{{Say: "Read the log of the webhook.", Run: webhookBackendLogs}, {Say: "Find the configuration that holds it.", Run: listWebhooks}},
	},
}
