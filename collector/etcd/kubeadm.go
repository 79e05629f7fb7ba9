package etcd

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/counts"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// kubeadmCheck judges an etcd that runs as a static pod. Its alarms cannot be read
// there, so they are told from its size and from the API servers' failed writes.
var kubeadmCheck = &check.Check{
	Collector: "apiserver",
	Needs:     []state.Input{state.APIServers, state.APIServerCounts, state.MirrorPods},
	Uses:      []state.Input{state.Nodes},
	Gauges:    []*metric.Desc{storageSize, storageQuota},
	Problems:  []*check.Problem{EtcdAlarm, EtcdSpaceLow},
	Alerts: []check.Alert{{
		Name:     "TalosKubeadmEtcdFull",
		Severity: finding.Critical,
		Summary:  "etcd has reached its quota and refuses writes.",
		Problems: []*check.Problem{kubeadmFull},
		When:     inStaticPod,
		For:      time.Minute,
		Mutes:    check.EtcdOutage,
		Next:     "kubectl -n kube-system logs -l component=etcd --tail 20 --prefix",
		Guide:    check.Guide{Meaning: "An etcd that runs as a static pod is at its quota, or near it while most writes fail.", Names: podName, Fix: "Follow the steps above, and disarm the alarm last."},
	}, {
		Name:     "TalosKubeadmEtcdSpaceLow",
		Problems: []*check.Problem{kubeadmSpaceLow},
		When:     inStaticPod,
		For:      10 * time.Minute,
		MutedBy:  check.EtcdOutage,
		Next:     countStoredObjects.Run,
		Guide:    check.Guide{Meaning: "An etcd that runs as a static pod has used most of its quota.", Names: podName, Fix: "Follow the steps above before the quota is reached."},
	}},
	Judge: judgeKubeadm,
}

// inStaticPod tells this check's findings from those of Talos's etcd, whose alerts have other commands.
func inStaticPod(_ *state.Cluster, f *finding.Finding) bool { return f.Target.Namespace != "" }

func inService(c *state.Cluster, f *finding.Finding) bool { return !inStaticPod(c, f) }

var (
	storageSize  = metric.Gauge("apiserver_etcd_size_bytes", "Size of etcd's database file as the instance sees it, where etcd is a static pod.", apiServerLabels...)
	storageQuota = metric.Gauge("apiserver_etcd_quota_bytes", "The quota on the mirror pod of that etcd, which is 2 GiB unless it is set.", apiServerLabels...)
)

// etcd's image has no shell, and its server certificate is good for a client too.
const etcdctl = "kubectl -n kube-system exec {name} -- etcdctl --cacert /etc/kubernetes/pki/etcd/ca.crt " +
	"--cert /etc/kubernetes/pki/etcd/server.crt --key /etc/kubernetes/pki/etcd/server.key --command-timeout 5m "

var (
	reclaimSpace = []finding.Step{
		{Say: "See the size and the alarms of each member.", Run: etcdctl + "endpoint status --cluster -w table"},
		{Say: "Compact away the history, up to the current revision.", Run: etcdctl + `compact --physical "$(` + etcdctl + `endpoint status -w fields | awk '/^"Revision"/ {print $3}')"`},
		{Say: "Defragment every member. This takes them one at a time, and each blocks meanwhile.", Run: etcdctl + "defrag --cluster"},
		{Say: "If that gains little, see which kind of object takes the room.", Run: countStoredObjects.Run},
		{Say: "For more room, set --quota-backend-bytes, to 8589934592 at most, in /etc/kubernetes/manifests/etcd.yaml on one control-plane node at a time."},
		{Say: "Put it under etcd.local.extraArgs in the kubeadm-config ConfigMap too, or the next upgrade drops it."},
	}
	kubeadmSpaceLow = withSteps(EtcdSpaceLow, reclaimSpace)
	kubeadmFull     = withSteps(EtcdAlarm, append(slices.Clone(reclaimSpace),
		finding.Step{Say: "Disarm the alarm, which outlasts its cause. It returns if any member is still over its quota.", Run: etcdctl + "alarm disarm"}))
)

const podName = "NAME is one of the etcd pods, such as etcd-cp1."

// withSteps is the same problem, with a fix that needs no talosctl.
func withSteps(p *check.Problem, steps []finding.Step) *check.Problem {
	return &check.Problem{ID: p.ID, Title: p.Title, Impact: p.Impact, Steps: steps}
}

// maxWriteBytes is the most that etcd takes in one request. It refuses the write
// that would pass the quota, so a full database can be this far below it.
const maxWriteBytes = 3 << 19

func judgeKubeadm(c *state.Cluster, r *check.Result) {
	for _, server := range c.Kube.APIServerCounts.Data {
		member := memberBehind(c, server)
		switch {
		case member == nil || c.Config.Ignore.Nodes.Match(member.Node):
		case c.Kube.Minor > 0 && c.Kube.Minor < 28:
			r.Skip("", "etcd's size: API servers give it from Kubernetes 1.28")
		case server.Err != nil || server.EtcdSizeBytes == 0:
			r.Uncheck(server.Node, "etcd's size: the API server did not give it")
		default:
			judgeStorage(c, r, server, member)
		}
	}
}

// memberBehind is the etcd on the server's own node, which kubeadm points it to. Where
// that node is not known, it is the one with the largest quota.
func memberBehind(c *state.Cluster, server *state.APIServerMetrics) (member *state.MirrorPod) {
	for _, mirror := range c.Kube.MirrorPods.Data {
		if mirror.EtcdQuotaBytes > 0 && cmp.Or(server.Node, mirror.Node) == mirror.Node && (member == nil || mirror.EtcdQuotaBytes > member.EtcdQuotaBytes) {
			member = mirror
		}
	}
	return member
}

func judgeStorage(c *state.Cluster, r *check.Result, server *state.APIServerMetrics, member *state.MirrorPod) {
	size, quota, failed := server.EtcdSizeBytes, member.EtcdQuotaBytes, server.FailedEtcdWrites
	r.Set(storageSize, float64(size), server.Node, server.Address)
	r.Set(storageQuota, float64(quota), server.Node, server.Address)
	// With one sample there is no rate, only the failures since the server started.
	refusing := counts.Ongoing(failed) && (quota-size <= maxWriteBytes || 2*failed.Recent >= server.EtcdWrites.Recent) ||
		!server.Compared && failed.Total > 0 && quota-size <= maxWriteBytes
	if size < quota && float64(size) < float64(quota)*c.Config.Thresholds.EtcdSpaceRatio {
		return
	}
	problem, about := kubeadmSpaceLow, finding.Labels{Node: server.Node, Subject: state.EtcdService}
	if size >= quota || refusing {
		problem, about.Severity, about.Cause = kubeadmFull, finding.Critical, cause.EtcdNoSpace
	}
	target := c.Node(member.Node).TargetObject(member.Namespace, member.Pod.Name)
	f := r.Report(problem, about, target, check.NoStart, fmt.Sprintf("its database is %s; the quota is %s", check.Mebibytes(size), check.Mebibytes(quota)))
	if counts.Ongoing(failed) {
		f.Evidence = append(f.Evidence, fmt.Sprintf("%d of %d recent writes failed", failed.Recent, max(server.EtcdWrites.Recent, failed.Recent)))
	}
}
