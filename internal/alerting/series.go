package alerting

import (
	"encoding/hex"
	"fmt"
	"hash/fnv"
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// NodeLabel carries the node on the series that the rules read. Many scrape
// configurations add a label called node, which would displace or fake it.
const NodeLabel = "object_node"

var (
	judged      = metric.Gauge("alert_judged", "1 when the exporter can tell that the alert's fault is absent.", "alertname")
	unjudged    = metric.Gauge("alert_unjudged", "1, for up to an hour, while it cannot tell that on one node, although it can on others.", "alertname", NodeLabel)
	muted       = metric.Gauge("mute", "Each mute in force, on each node that it covers. For maintenance, its value is when that began.", "reason", NodeLabel)
	startedAt   = metric.Gauge("start_timestamp_seconds", "When the exporter started.")
	clusterInfo = metric.Gauge("cluster_info", "1, with a mark by which the rules know a cluster that has been given another name.", "id")
)

// Series describes what the rules read.
type Series struct {
	alert, info *metric.Desc
	identity    []string
}

// NewSeries makes room for the labels of these checks' alerts.
func NewSeries(checks []*check.Check) Series {
	identity := IdentityLabels(Define(checks))
	labels := append([]string{"alertname"}, identity...)
	if i := slices.Index(labels, check.ByNode.Name); i >= 0 {
		labels[i] = NodeLabel
	}
	return Series{
		identity: identity,
		alert:    metric.Gauge("alert", "1 while the alert may start, and 0 while it may only go on firing, as when it is muted.", labels...),
		info:     metric.Gauge("alert_info", "The text of each alert. Its value is the time of the judgement.", slices.Concat(labels, []string{"why", "detail", "next"})...),
	}
}

// Descs lists the metrics.
func (s Series) Descs() []*metric.Desc {
	return []*metric.Desc{s.alert, s.info, judged, unjudged, muted, startedAt, clusterInfo}
}

// Expose sends a status as samples, whose labels are clean and must not be cut short.
func (s Series) Expose(status *Status, send func(desc *metric.Desc, value float64, labels ...string)) {
	send(startedAt, float64(status.started.Unix()))
	if status.clusterID != "" {
		send(clusterInfo, 1, status.clusterID)
	}
	for _, instance := range status.Instances {
		// Another replica may see that it is over, so holding is left to the rules.
		if instance.Held {
			continue
		}
		labels := make([]string, 1+len(s.identity), len(s.info.Labels))
		labels[0] = instance.Alert.Name
		for i, label := range instance.Alert.Labels {
			labels[1+slices.Index(s.identity, label.Name)] = instance.Values[i]
		}
		send(s.alert, metric.OneIf(instance.Due), labels...)
		send(s.info, float64(status.Time.Unix()), append(labels, instance.Why, instance.Detail, instance.Next)...)
	}
	for _, sight := range status.sights {
		send(judged, metric.OneIf(sight.judged), sight.alert.Name)
		for _, node := range sight.unjudged {
			send(unjudged, 1, sight.alert.Name, redact.Name(node))
		}
	}
	for _, mute := range status.Mutes {
		send(muted, mute.value(), mute.Reason.String(), redact.Name(mute.Node))
		if mute.Reason&check.ClusterMutes != 0 {
			for _, node := range status.nodes {
				send(muted, mute.value(), mute.Reason.String(), redact.Name(node))
			}
		}
	}
}

func (m Mute) value() float64 {
	if m.Reason == check.Maintenance {
		return float64(m.Since.Unix())
	}
	return metric.OneIf(m.Reason != check.NodeDown)
}

// clusterID derives from what all replicas agree on: the oldest Node, or else an etcd member.
func clusterID(c *state.Cluster) string {
	hash := fnv.New64a()
	switch {
	case c.Kube != nil && len(c.Kube.Nodes.Data) > 0:
		oldest := slices.MinFunc(c.Kube.Nodes.Data, func(a, b *state.KubeNode) int { return a.Created.Compare(b.Created) })
		_, _ = fmt.Fprint(hash, oldest.Name, oldest.Created.Unix(), oldest.SystemUUID, oldest.Addresses)
	case c.Kube == nil && len(c.ControlPlanes) > 0 && c.ControlPlanes[0].Talos.Etcd.MemberID != 0:
		_, _ = fmt.Fprint(hash, c.ControlPlanes[0].Talos.Etcd.MemberID)
	default:
		return ""
	}
	return hex.EncodeToString(hash.Sum(nil))
}
