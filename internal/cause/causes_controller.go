package cause

import "github.com/taloshealthexporter/talos-health-exporter/internal/finding"

// Why a Talos controller fails.
const (
	EtcdNoSpace             finding.Cause = "etcd_no_space"
	KubeletAuthzUnavailable finding.Cause = "kubelet_authz_unavailable"
	KubeletServingCert      finding.Cause = "kubelet_serving_cert"
	ManifestDownloadFailed  finding.Cause = "manifest_download_failed"
	APIServerUnreachable    finding.Cause = "apiserver_unreachable"
	Forbidden               finding.Cause = "forbidden"
	ManifestInvalid         finding.Cause = "manifest_invalid"
)

// ManifestApplyController is the controller that applies Talos's manifests.
const ManifestApplyController = "k8s.ManifestApplyController"

var (
	readControllerLog = finding.Step{Say: "Read the latest errors of {name} on {node}.", Run: "talosctl -n {address} logs controller-runtime | grep -F {name} | tail -n 20"}

	checkControlPlane = []finding.Step{
		{Say: "This is usual while a node boots. If it lasts, see whether etcd and the kubelet are healthy.", Run: "talosctl -n {address} services"},
		{Say: "On a control-plane node, see whether kube-apiserver runs.", Run: "talosctl -n {address} containers -k"},
		{Say: "See which API addresses {node} can reach.", Run: "talosctl -n {address} get kubeprismstatuses"},
		{Say: "If the error has port 443 and no load balancer listens there, add :6443 to cluster.controlPlane.endpoint."},
	}
)

var controllerCauses = []finding.CauseEntry{
	{
		Cause:   EtcdNoSpace,
		Meaning: "The etcd database has reached its quota, and takes no writes until the alarm is cleared.",
		Steps: []finding.Step{
			{Say: "See which members have the alarm.", Run: "talosctl -n {address} etcd alarm list"},
			{Say: "Compare the size of the database with the part in use.", Run: "talosctl -n {address} etcd status"},
			{Say: "If much is unused, run talosctl etcd defrag on one member at a time. If not, raise quota-backend-bytes."},
			{Say: "When every member is below the quota, run talosctl etcd alarm disarm."},
		},
		Patterns: []string{`database space exceeded`, `alarm: ?nospace`, `etcdserver: no space`},
	},
	{
		Cause:          KubeletAuthzUnavailable,
		Meaning:        "The kubelet turned Talos away because it could not check the request with the API server. No role is missing.",
		Steps:          checkControlPlane,
		Patterns:       []string{`authorization error \(user=`},
		UsualAtStartup: true,
	},
	{
		Cause:   KubeletServingCert,
		Meaning: "The kubelet has no serving certificate that Talos accepts, so the state of static pods cannot be read.",
		Steps: []finding.Step{
			{Say: "Look for a pending request from {node}.", Run: "kubectl get certificatesigningrequests --field-selector spec.signerName=kubernetes.io/kubelet-serving"},
			{Say: "Check the names in it, then approve it with kubectl certificate approve."},
			{Say: "With rotate-server-certificates on, the cluster needs an approver that does this at each renewal."},
		},
		Patterns: []string{`:10250\S* (remote error: )?(tls|x509): `, `fetching pod status: .*( tls: | x509: )`},
	},
	{
		Cause:   ManifestDownloadFailed,
		Meaning: "Talos cannot download a manifest that the machine configuration lists by URL.",
		Steps: []finding.Step{
			readControllerLog,
			{Say: "Correct the URL under cluster.extraManifests or cluster.network.cni.urls, or let the node reach it."},
		},
		Patterns: []string{`error downloading `, `failed to download (\S+ )?manifest`},
	},
	{
		Cause:   Forbidden,
		Meaning: "The API server knows this node, and does not allow it to do what the controller asks.",
		Steps: []finding.Step{
			readControllerLog,
			{Say: "If it cannot list endpoints, see that the role for Talos nodes exists.", Run: "kubectl get clusterrole,clusterrolebinding system:talos-nodes"},
			{Say: "If it cannot list nodes, turn off the Kubernetes discovery registry, which Kubernetes 1.32 and later do not allow."},
			{Say: "A node cannot set its own taints or restricted labels. Set those with kubectl."},
		},
		Patterns: []string{rbacText, `is forbidden: node `, `is not allowed to (modify|set|update)`, `nodes "\S+" is forbidden`, `cannot read all nodes`},
	},
	withPatterns(caMismatch, `https://\S+ .*certificate signed by unknown authority`),
	{
		Cause:          KubeletUnreachable,
		Meaning:        "Nothing listens for Talos on the kubelet's port: the kubelet is down, or is set to listen on another address.",
		Steps:          steps(run("See that it runs.", "talosctl -n {address} service kubelet"), say("If it does, take address and port out of its extra arguments and configuration.")),
		Patterns:       []string{`dial tcp 127\.0\.0\.1:10250: connect: connection refused`},
		UsualAtStartup: true,
	},
	usualAtStartup(withPatterns(pick(etcdCauses, EtcdStillLearner)[0], `rpc not supported for learner`)),
	withPatterns(kubeletUnauthorized, `(error getting node|failed to list \S+): unauthorized`),
	{
		Cause:   APIServerUnreachable,
		Meaning: "Talos cannot open a connection to the Kubernetes API from this node.",
		Steps:   checkControlPlane,
		Patterns: []string{
			// The failure has to follow the URL closely, or it may be a later error in a list.
			`https://[^/ ]+/(apis?|version|openapi|readyz|healthz)([/?":]\S*)?( \S+){0,4} ?\S*` + transportText,
			`:(6443|7445)\S* (\S+ )?` + transportText, `:(6443|7445)\S*: eof`, `dial tcp \S+:(6443|7445)\b`, proxyReplyText,
		},
		UsualAtStartup: true,
	},
	{
		Cause:   ManifestInvalid,
		Meaning: "Talos cannot parse or create an object in one of the manifests that it applies.",
		Steps: []finding.Step{
			readControllerLog,
			{Say: "Find the manifest that holds the object.", Run: "talosctl -n {address} get manifests"},
			{Say: "Correct it in the machine configuration. A namespace or a CRD has to come before the objects that need it."},
		},
		Patterns: []string{
			`error (updating|parsing|loading|decoding|converting) (\S+ )?manifests?[ :]`, `invalid yaml`, `converting yaml to json`, `manifest.*: (yaml: )?line \d+`,
			`object "(kind|apiversion)" is missing`, `error unwrapping a list`, `list item is not unstructured`, `no matches for kind`,
			`checking resource existence: .*(is required|may not be|invalid (resource name|namespace))`, `not allow this method on the requested`,
			`failed to create typed patch object`, `not declared in schema`,
			`error creating \S*/\S+/\S*: .*(is invalid|not found|could not find the requested|cannot be handled|is forbidden|denied the request|` +
				`failed calling webhook|(may|should) not be (set|empty)|does not match|unknown field|is required|cannot unmarshal|rejected our request)`,
		},
	},
	withPatterns(diskFull, `(write|open|mkdir) /(var|system|etc)/\S+ no space left on device`),
	withPatterns(ioError, `input/output error`),
	withPatterns(clockOrCertificate, expiredText),
	{
		Cause:   finding.Other,
		Meaning: "The controller fails with an error that the exporter does not know.",
		Steps:   []finding.Step{readControllerLog, {Say: "Look for a service that is not healthy.", Run: "talosctl -n {address} services"}},
	},
}
