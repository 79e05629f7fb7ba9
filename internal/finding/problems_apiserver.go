package finding

// Problems of the API server and of what it calls.
const (
	APIServerDown         Problem = "apiserver_down"
	APIServerNotReady     Problem = "apiserver_not_ready"
	ClusterEndpointDown   Problem = "cluster_endpoint_down"
	WebhookFailing        Problem = "webhook_failing"
	APIServiceUnavailable Problem = "apiservice_unavailable"
	LeaseNotRenewed       Problem = "lease_not_renewed"
	LeaseFlapping         Problem = "lease_flapping"
	CertificateExpiring   Problem = "certificate_expiring"
	CredentialExpiring    Problem = "credential_expiring"
)

// Causes of those problems.
const (
	EtcdCheckFailing    Cause = "etcd_check_failing"
	CertificateRejected Cause = "certificate_rejected"
	NoInstanceReady     Cause = "no_instance_ready"
	RouteBroken         Cause = "route_broken"
	DiscoveryFailed     Cause = "discovery_failed"
	LeaseUnheld         Cause = "lease_unheld"
	HolderSilent        Cause = "holder_silent"
)

var (
	readAPIServerLog = []Step{
		{"Find the kube-apiserver container on {node}, then read its log with talosctl logs -k.", "talosctl -n {address} containers -k | grep kube-apiserver"},
		{"Read the log of the latest kube-apiserver container on {node}.", "ssh {address} 'sudo crictl logs --tail 50 $(sudo crictl ps -aq --latest --name kube-apiserver)'"},
	}
	readServiceEndpoints = Step{
		"See which pods stand behind the Service.",
		"kubectl -n {namespace} get endpointslices -l kubernetes.io/service-name={name} -o wide",
	}
	certificateRejected = CauseEntry{
		Cause:   CertificateRejected,
		Meaning: "Something answers there, with a certificate that has expired, lacks that name, or is not from the cluster's CA.",
		Steps: []Step{
			{"Look at the certificate.", "openssl s_client -connect {name} </dev/null | openssl x509 -noout -issuer -dates -ext subjectAltName"},
			{Say: "Add a missing name to the certSANs of the API server. Renew an expired certificate."},
		},
	}
	readLease = []Step{
		{"See who held the lease last.", "kubectl -n {namespace} get lease {name} -o yaml"},
		{"Find the candidates, then read the previous log of one that has restarted.", "kubectl -n {namespace} get pods -o wide"},
	}
)

var apiServerProblems = []ProblemEntry{
	{
		Problem: APIServerDown,
		Title:   "An API server does not answer",
		Impact:  "The others carry its load. With none left, nothing in the cluster can be read or changed.",
		Steps:   readAPIServerLog,
		Causes: []CauseEntry{nodeDown, certificateRejected, {
			Cause:   RouteBroken,
			Meaning: "Every API server is ready at its own address. What fails is the address that the exporter was given, which leads to them.",
			Steps: []Step{
				{"For the in-cluster address, check kube-proxy or its replacement on the node of the exporter.", "kubectl get pods -A -o wide | grep -e talos-health-exporter -e kube-proxy -e cilium"},
				{Say: "For KubePrism, check that the node has it enabled, on that port. For a name or a load balancer, check that."},
			},
		}},
	},
	{
		Problem: APIServerNotReady,
		Title:   "An API server is not ready",
		Impact:  "Requests that reach it fail or get stale answers.",
		Steps:   readAPIServerLog,
		Causes: []CauseEntry{{
			Cause:   EtcdCheckFailing,
			Meaning: "It cannot read from etcd.",
			Steps: []Step{
				readEtcdService,
				{"Read the log of the latest etcd container on {node}.", "ssh {address} 'sudo crictl logs --tail 50 $(sudo crictl ps -aq --latest --name etcd)'"},
			},
		}},
	},
	{
		Problem: ClusterEndpointDown,
		Title:   "The cluster's endpoint does not work",
		Impact:  "kubectl fails, and so does every kubelet that depends on the VIP or load balancer.",
		Steps: []Step{
			{"Until it is back, reach an API server directly.", "kubectl --server https://{peer} --tls-server-name kubernetes.default.svc get nodes"},
			{"With a Talos VIP, exactly one control-plane node should list it among its addresses.", "talosctl -n {address} get addresses"},
			{"With kube-vip, one node should hold its lease.", "kubectl --server https://{peer} --tls-server-name kubernetes.default.svc -n kube-system get leases"},
			{Say: "With a load balancer, check its backends and its health check. Talos answers 401 to a check without credentials."},
		},
		Causes: []CauseEntry{certificateRejected, {
			Cause:   NoInstanceReady,
			Meaning: "No API server behind it is ready.",
			Steps:   []Step{{Say: "Fix etcd and the API servers first. The endpoint follows them."}},
		}},
	},
	{
		Problem: WebhookFailing,
		Title:   "An admission webhook is failing",
		Impact:  "Failing closed, it blocks every request that it matches. Failing open, it lets them through unchecked and unchanged.",
		Steps: []Step{
			{"The API server logs why each call failed.", "kubectl -n kube-system logs -l tier=control-plane --tail 2000 | grep -i 'failed calling webhook' | talos-health-exporter explain -"},
		},
		Family: WebhookMessage,
	},
	{
		Problem: APIServiceUnavailable,
		Title:   "An aggregated API is unavailable",
		Impact:  "Its clients fail, such as autoscalers for metrics.k8s.io, and deleted namespaces stay Terminating.",
		Steps:   []Step{readServiceEndpoints},
		Causes: []CauseEntry{
			{Cause: ServiceNotFound, Meaning: "Its Service, or the port that it names, does not exist.", Steps: []Step{
				{"Look for the Service.", "kubectl -n {namespace} get service {name}"},
				{Say: "Reinstall what serves this API. If that was removed on purpose, delete the APIService too."},
			}},
			{Cause: BackendDown, Meaning: "Its Service has no ready pod.", Steps: []Step{
				readServiceEndpoints, {"Find the pod that is not ready, then read its log.", "kubectl -n {namespace} get pods -o wide"},
			}},
			{Cause: DiscoveryFailed, Meaning: "It has a ready pod, but the API server's call to that pod fails.", Steps: []Step{
				readServiceEndpoints, {Say: "The evidence holds the error. A timeout means that control-plane nodes cannot reach the pod network."},
			}},
		},
	},
	{
		Problem: LeaseNotRenewed,
		Title:   "A leader lease is not being renewed",
		Impact:  "Nothing does that leader's work: scheduling pods, running controllers, or holding the VIP.",
		Steps:   readLease,
		Causes: []CauseEntry{
			{Cause: LeaseUnheld, Meaning: "The lease is absent or was released, and no candidate has taken it."},
			{Cause: HolderSilent, Meaning: "Its holder stopped renewing it, and no other candidate has taken over."},
		},
	},
	{
		Problem: LeaseFlapping,
		Title:   "A leader keeps changing",
		Impact:  "Work stops at each change, while the new leader starts.",
		Steps:   append([]Step{{Say: "Leaders that cannot renew in time step down, so look for slow etcd writes first."}}, readLease...),
	},
	{
		Problem: CertificateExpiring,
		Title:   "An API server's certificate is about to expire",
		Impact:  "Once it does, every client refuses that server.",
		Steps: []Step{
			{"Talos renews this certificate by itself, so look for the controller that fails to.", "talosctl -n {address} logs controller-runtime | grep ERROR | tail"},
			{"See what is due on {node}. Then run kubeadm certs renew all there, and restart its control-plane pods.", "ssh {address} sudo kubeadm certs check-expiration"},
		},
	},
	{
		Problem: CredentialExpiring,
		Title:   "The exporter's credential is about to expire",
		Impact:  "Once it does, the exporter is blind to that API.",
		Steps: []Step{
			{"A talosconfig from a Talos ServiceAccount renews itself while etcd and Kubernetes work. Renew any other with an admin credential.", "talosctl -n {address} config new reader.talosconfig --roles os:reader --crt-ttl 8760h"},
			{Say: "Put the new credential where the exporter reads the old one. A talosconfig is reloaded without a restart."},
		},
	},
}
