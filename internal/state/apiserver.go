package state

import "time"

// APIServerProbes are the latest answers to /readyz. They go on being taken
// while Kubernetes is down, so their view fails only before the first round,
// or when every server that answers refuses the credential.
type APIServerProbes struct {
	// Configured is the server of the kubeconfig, the flag or the pod.
	Configured Probe
	// Endpoint is the cluster's VIP or load balancer, or nil if none is known.
	Endpoint *Probe
	// EndpointGiven is set when the user named it, and so expects it to answer here.
	EndpointGiven bool
	// Instances are remembered after they drop out of the EndpointSlice, for as
	// long as their Node exists.
	Instances []Probe
}

// Probe is one server's answer to /readyz.
type Probe struct {
	// Address is host:port.
	Address string
	// Node is the instance's node, if known.
	Node string
	// Err is set when it gave no HTTP answer.
	Err error
	// EverAnswered tells a dead server from one that cannot be dialled from here.
	EverAnswered bool
	// Advertised is set while the cluster lists the instance as running. A dead
	// one drops out of that list within seconds.
	Advertised bool
	// Undecided is set when it answered without a verdict, as with 401 or 429.
	Undecided     error
	Ready         bool
	FailingChecks []string
	// Since is when it last changed between down, not ready and ready; zero if
	// it has not.
	Since             time.Time
	CertificateExpiry time.Time
}

// MetricsWindow is how many samples of an API server's metrics count as recent.
const MetricsWindow = 10

// LastingSamples is how many samples it takes to see that a counter keeps rising.
const LastingSamples = 4

// APIServerMetrics is what one server's own /metrics say. Where no instance can
// be dialled there is one, for the configured server; samples from different
// processes behind that address are never compared.
type APIServerMetrics struct {
	Address, Node string
	// Err is set when the last read failed.
	Err error
	// Compared is set once two samples of one process have been compared.
	Compared bool
	// Reads is how often it has been read since the exporter started.
	Reads int

	EtcdWrites Activity
	// SlowEtcdWrites took longer than SlowWrite, the bucket bound nearest
	// below the configured threshold.
	SlowEtcdWrites   Activity
	SlowWrite        time.Duration
	FailedEtcdWrites Activity
	// EtcdSizeBytes is that of the database file of the member that it last asked, or 0.
	EtcdSizeBytes int64
	// Deprecated leaves out the APIs whose removal is not planned.
	Deprecated []DeprecatedAPI
	// Webhooks holds the calls of each webhook that has ever been called.
	Webhooks map[WebhookKey]WebhookCalls
}

// WebhookKey is all that a server's counters say of a webhook. Several
// configurations can share one.
type WebhookKey struct {
	Name     string
	Mutating bool
}

// WebhookCalls are all of a webhook's calls, and those that failed. Deliberate
// denials are not failures.
type WebhookCalls struct {
	All, FailedOpen, FailedClosed Activity
}

// Activity is one of the server's counters, and how it moved lately.
type Activity struct {
	// Total is the counter's value.
	Total float64
	// Recent is its rise over the last MetricsWindow samples.
	Recent int
	// Intervals is in how many of those samples it rose, and Quiet how many
	// samples have passed since it last did.
	Intervals, Quiet int
	// Since is the time of the first recent sample in which it rose. It is zero
	// if the counter may have been rising before that.
	Since time.Time
}

// APIService is an aggregated API, served from outside kube-apiserver.
type APIService struct {
	Name                          string
	ServiceNamespace, ServiceName string
	Available                     bool
	Reason, Message               string
	Since                         time.Time
}

// LeaseKey names a Lease.
type LeaseKey struct {
	Namespace, Name string
}

// Lease is a leader lease: every one in kube-system, and those
// that the configuration expects.
type Lease struct {
	LeaseKey
	Holder   string
	Duration time.Duration
	Renewed  time.Time
	// Silence is how long the lease had gone unrenewed when the snapshot was
	// taken. Once a renewal has been seen, it owes nothing to the holder's clock.
	Silence     time.Duration
	Transitions int
	// RecentTransitions are those seen within LeaseWindow.
	RecentTransitions int
}

// LeaseWindow is how long a change of leader counts as recent.
const LeaseWindow = 10 * time.Minute
