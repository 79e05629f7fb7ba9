package cause

import "github.com/taloshealthexporter/talos-health-exporter/internal/finding"

// Why the API server has no mirror of a static pod.
const (
	AdmissionWebhook     finding.Cause = "admission_webhook"
	ResourceQuota        finding.Cause = "resource_quota"
	LimitRange           finding.Cause = "limit_range"
	PodSecurity          finding.Cause = "pod_security"
	PriorityClass        finding.Cause = "priority_class"
	ForbiddenReference   finding.Cause = "forbidden_reference"
	NamespaceMissing     finding.Cause = "namespace_missing"
	AlreadyExists        finding.Cause = "already_exists"
	KubeletUnauthorized  finding.Cause = "kubelet_unauthorized"
	APIServerUnavailable finding.Cause = "apiserver_unavailable"
)

const (
	talosKubeletLog = "talosctl -n {address} logs kubelet --tail 200"
	sshKubeletLog   = "ssh {address} sudo journalctl -u kubelet -n 200 --no-pager"
)

var awaitMirror = finding.Step{Say: "The kubelet on {node} tries again within 90 seconds, with no restart.", Run: "kubectl -n {namespace} get pod {name}"}

var mirrorCauses = []finding.CauseEntry{
	{
		Cause:   AdmissionWebhook,
		Meaning: "An admission webhook stands in the way of the mirror pod: it says no, or it fails closed.",
		Steps: []finding.Step{
			{Say: "Find the configuration that holds the webhook.", Run: listWebhooks},
			{Say: "Bring its backend up, or give it a namespaceSelector that leaves out {namespace}."},
			awaitMirror,
		},
		Patterns: []string{`admission webhook `, `(calling|to call|by) webhook`, `webhook \S+ denied`, `admission plugin "\w+admissionwebhook"`},
	},
	{
		Cause:   ResourceQuota,
		Meaning: "A ResourceQuota in the namespace is used up, or demands requests or limits that the static pod does not set.",
		Steps: []finding.Step{
			{Say: "See what each quota demands and has left.", Run: "kubectl -n {namespace} describe resourcequotas"},
			{Say: "Raise or remove the quota, or add a scopeSelector that leaves out the priority class of the static pod."},
			awaitMirror,
		},
		Patterns: []string{`(failed|exceeded|insufficient|unknown for) quota`, `must specify (limits|requests)\.`},
	},
	{
		Cause:   LimitRange,
		Meaning: "A LimitRange in the namespace refuses the mirror pod, or gives it a default limit that is less than it requests.",
		Steps: []finding.Step{
			{Say: "Compare the defaults and bounds with what the static pod requests.", Run: "kubectl -n {namespace} describe limitranges"},
			{Say: "Remove that LimitRange from {namespace}, or widen it. If Flux, Argo CD or Helm manages it, change it there."},
			awaitMirror,
		},
		Patterns: []string{
			`must be (less than or )?equal to \S+ limit`, `(minimum|maximum) \S+ usage per (container|pod)`, `limit to request ratio`,
			`must be greater than or equal to \S+ request`,
		},
	},
	{
		Cause:   PodSecurity,
		Meaning: "The pod security level of the namespace does not allow what the static pod does.",
		Steps: []finding.Step{
			{Say: "See the enforced level. With no label, the default of the API server applies.", Run: "kubectl get namespace {namespace} --show-labels"},
			{Say: "Move the static pod to a privileged namespace, or set pod-security.kubernetes.io/enforce=privileged on {namespace} if every pod there is trusted."},
			awaitMirror,
		},
		Patterns: []string{`violates? podsecurity`, ` podsecuritypolicy: `, `pod security policy`, `no providers available to validate`, `security context constraint`},
	},
	{
		Cause:   PriorityClass,
		Meaning: "The priority class of the static pod does not exist, cannot be used here, or does not match the priority that the pod states.",
		Steps: []finding.Step{
			{Say: "Compare the classes with priorityClassName and priority in the manifest.", Run: "kubectl get priorityclasses"},
			{Say: "Create the class or correct the manifest. A new cluster makes the two system classes within seconds."},
			awaitMirror,
		},
		Patterns: []string{`no priorityclass with`, `priorityclass is not permitted`, `priority admission controller`, `integer value of priority`, `value of preemptionpolicy`},
	},
	{
		Cause:   ForbiddenReference,
		Meaning: "The static pod names a ServiceAccount, Secret, ConfigMap or claim, and mirror pods are not allowed to.",
		Steps: []finding.Step{
			{Say: "Find the reference in the manifest.", Run: "talosctl -n {address} get staticpods -o yaml"},
			{Say: "Find the reference in the manifest.", Run: "ssh {address} sudo grep -rniE -e serviceAccount -e secret -e configMap -e claim /etc/kubernetes/manifests"},
			{Say: "Replace it with a hostPath file. If the manifest has none, a mutating webhook adds it and has to skip this pod."},
			awaitMirror,
		},
		Patterns: []string{`pods? may not (reference|use)`, `can ?not create pods that reference`},
	},
	{
		Cause:   NamespaceMissing,
		Meaning: "The namespace that the static pod names is absent, or is being deleted.",
		Steps: []finding.Step{
			{Say: "See whether it is absent or terminating.", Run: "kubectl get namespace {namespace}"},
			{Say: "Create it, or name another namespace in the manifest."},
			awaitMirror,
		},
		Patterns: []string{`namespaces? "?[\w.-]+"? (not found|does not exist)`, `because it is being terminated`},
	},
	{
		Cause:   AlreadyExists,
		Meaning: "The previous mirror pod was still there when the kubelet made a new one. This mostly clears by itself.",
		Steps: []finding.Step{
			{Say: "If it goes on, look for a finalizer that holds the old mirror pod.", Run: "kubectl -n {namespace} get pod {name} -o yaml"},
			{Say: "Deleting a mirror pod leaves its containers running, and the kubelet makes a new one."},
		},
		Patterns:       []string{` already exists`},
		UsualAtStartup: true,
	},
	{
		Cause:   KubeletUnauthorized,
		Meaning: "The API server does not accept the kubelet as this node, or the kubelet does not trust the API server.",
		Steps: []finding.Step{
			{Say: "Look for a client certificate request from {node} that is pending or denied.", Run: "kubectl get certificatesigningrequests"},
			{Say: "Look for an expired certificate, or a node name that has changed.", Run: talosKubeletLog},
			{Say: "Check the dates, and that the subject is system:node:{node}.", Run: "ssh {address} sudo openssl x509 -noout -subject -dates -in /var/lib/kubelet/pki/kubelet-client-current.pem"},
		},
		Patterns: []string{credentialText, `(^ |err="?)unauthorized\b`, certificateText, rbacText, `can only create (mirror )?pods`, `uid mismatch`, `unknown node for user`},
	},
	{
		Cause:   APIServerUnavailable,
		Meaning: "The kubelet got no answer from the API server, so nothing has refused the mirror pod.",
		Steps: []finding.Step{
			{Say: "See whether the API server is ready.", Run: "kubectl get --raw '/readyz?verbose'"},
			{Say: "See whether etcd is healthy.", Run: "talosctl -n {address} service etcd"},
			{Say: "See whether the kubelet on {node} still cannot connect.", Run: talosKubeletLog},
			{Say: "See whether the kubelet on {node} still cannot connect.", Run: sshKubeletLog},
		},
		Patterns: []string{
			transportText, `(post|get) "?https?://\S+: `, `(^ |: )timeout: `, `^ eof $`, `the server (was|is currently) unable to`, `an error on the server`,
			`etcdserver: (leader changed|no leader|server stopped)`, `code = unavailable`, `quota evaluates timeout`,
			`too many requests`, `not yet ready to handle`, `apiserver (is shutting down|not ready)`, `service unavailable`, `bad gateway`,
		},
		UsualAtStartup: true,
	},
	{
		Cause:   finding.Other,
		Meaning: "The mirror pod is refused with an error that the exporter does not know.",
		Steps: []finding.Step{
			{Say: "Read the err field of the lines about a mirror pod.", Run: talosKubeletLog},
			{Say: "Read the err field of the lines about a mirror pod.", Run: sshKubeletLog},
		},
	},
}
