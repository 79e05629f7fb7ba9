package explain

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/etcd"
	"github.com/taloshealthexporter/talos-health-exporter/collector/hostnet"
	"github.com/taloshealthexporter/talos-health-exporter/collector/node"
	"github.com/taloshealthexporter/talos-health-exporter/collector/volume"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// maxRow is the longest line that is taken for the output of a command.
const maxRow = 4 << 10

// output reads a command, or a line of what talosctl or kubectl prints of a
// cluster's state, and reports whether the line was one. Pastes lose their
// headers and their alignment, so each row is known by its own cells.
func (p *parser) output(r cause.Record) bool {
	line := r.Text
	if len(line) > maxRow {
		return false
	}
	if about, isCommand := commandAbout(line); isCommand && !strings.Contains(line, "rror") {
		p.about, p.resource = about, resource{}
		return true
	}
	if about := captionAbout(line); about.problem != nil {
		p.about = about
		return true
	}
	if p.healthCheck(line) || p.property(line) {
		return true
	}
	cells := strings.Fields(line)
	if len(cells) < 2 {
		return false
	}
	for _, read := range []func(*parser, string, []string) bool{
		(*parser).serviceRow, (*parser).serviceDetail, (*parser).etcdRow, (*parser).resourceRow, (*parser).watchedNode, (*parser).podUpdate,
		(*parser).mountRow, (*parser).timeRow, (*parser).containerRow, (*parser).podRow, (*parser).nodeRow, (*parser).eventRow, (*parser).usage,
	} {
		if read(p, line, cells) {
			return true
		}
	}
	return false
}

// show reports what a row shows, with the row as its evidence.
func (p *parser) show(s sighting, cells []string) {
	s.text = strings.Join(cells, " ")
	s.cause = cmp.Or(s.cause, finding.Unknown)
	p.report(s)
}

func addressOrNone(cell string) string {
	if addr, err := netip.ParseAddr(cell); err == nil && addr.Zone() == "" {
		return cell
	}
	return nameOrNone(cell)
}

// etcdRow reads talosctl etcd status, members and alarm list.
func (p *parser) etcdRow(line string, cells []string) bool {
	if len(cells) < 3 || !isMemberID(cells[1]) {
		return false
	}
	s := sighting{origin: origin{address: addressOrNone(cells[0])}, subject: cells[1], name: cells[1]}
	switch {
	case strings.Contains(line, "NOSPACE"):
		// A status lists the alarms of all members.
		if s.problem, s.cause = etcd.EtcdAlarm.ID, cause.EtcdNoSpace; len(cells) > 3 {
			s.subject = ""
		}
	case strings.Contains(line, "CORRUPT"):
		if s.problem, s.cause = etcd.EtcdAlarm.ID, cause.EtcdCorrupt; len(cells) > 3 {
			s.subject, s.address = "", ""
		}
	case strings.Contains(line, "no leader"):
		s.problem, s.cause = etcd.EtcdMemberUnhealthy.ID, cause.EtcdNoLeader
	case slices.Contains(cells, "true"):
		if s.problem = etcd.EtcdLearner.ID; strings.Contains(line, "://") {
			s.node, s.address = nameOrNone(cells[2]), "" // the first cell is the node that was asked
		}
	default:
		return true
	}
	p.show(s, cells)
	return true
}

// mountRow reads the line for /var of talosctl mounts.
func (p *parser) mountRow(_ string, cells []string) bool {
	const nearlyFull = 95
	percent, isPercent := strings.CutSuffix(cells[len(cells)-2], "%")
	if !isPercent || len(cells) != 7 {
		return false
	}
	if used, _ := strconv.ParseFloat(percent, 64); used >= nearlyFull && cells[6] == "/var" {
		p.show(sighting{origin: origin{address: addressOrNone(cells[0])}, problem: volume.VolumeFull.ID, subject: "EPHEMERAL", name: "/var"}, cells)
	}
	return true
}

// timeRow reads NODE NTP-SERVER NODE-TIME NTP-SERVER-TIME, from talosctl time.
func (p *parser) timeRow(_ string, cells []string) bool {
	// One query is less exact than the offset that check reads.
	const largestOffset = 250 * time.Millisecond
	if len(cells) != 10 || cells[5] != "UTC" {
		return false
	}
	own, ownErr := time.Parse(time.DateTime, cells[2]+" "+cells[3])
	server, serverErr := time.Parse(time.DateTime, cells[6]+" "+cells[7])
	if ownErr != nil || serverErr != nil {
		return false
	}
	if own.Sub(server).Abs() > largestOffset {
		p.show(sighting{origin: origin{address: addressOrNone(cells[0])}, problem: hostnet.ClockDrifting.ID, cause: "clock_offset", subject: "time"}, cells)
	}
	return true
}

// containerRow reads talosctl containers -k. It lists earlier runs and init
// containers too, so a pod is down only if none of its containers runs.
func (p *parser) containerRow(line string, cells []string) bool {
	status := cells[len(cells)-1]
	if len(cells) < 4 || (status != "CONTAINER_RUNNING" && status != "CONTAINER_EXITED") {
		return false
	}
	c := componentNamed(cells[len(cells)-4])
	row, isKnown := p.exited[c.pod]
	switch {
	case c.pod == "" || (!isKnown && len(p.exited) == MaxFindings):
	case status == "CONTAINER_RUNNING":
		p.exited[strings.Clone(c.pod)] = ""
	case !isKnown || row != "":
		p.exited[strings.Clone(c.pod)] = strings.Clone(line)
	}
	return true
}

func (p *parser) reportExited() {
	for _, pod := range slices.Sorted(maps.Keys(p.exited)) {
		if row := p.exited[pod]; row != "" {
			s := componentOfPod(pod).sighting()
			s.cause, s.isSymptom, s.transient = cause.CrashLoop, true, true
			p.show(s, strings.Fields(row))
		}
	}
}

// podRow reads [NAMESPACE] NAME READY STATUS, for the pods that the checks watch.
func (p *parser) podRow(_ string, cells []string) bool {
	at := slices.IndexFunc(cells[:min(len(cells)-1, 3)], func(cell string) bool { return len(cell) == 3 && cause.Fits(cell, "0/0") })
	if at < 1 {
		return false
	}
	c := componentOfPod(strings.TrimPrefix(cells[at-1], "pod/"))
	why := podStatuses[strings.TrimPrefix(cells[at+1], "Init:")]
	if c.problem == nil || why == "" {
		return true
	}
	if at == 2 {
		c.namespace = nameOrNone(cells[0])
	}
	s := c.sighting()
	s.cause, s.isSymptom = why, why != cause.OOMKilled
	p.show(s, cells)
	return true
}

var podStatuses = map[string]finding.Cause{
	"CrashLoopBackOff": cause.CrashLoop, "RunContainerError": cause.CrashLoop, "StartError": cause.CrashLoop, "OOMKilled": cause.OOMKilled,
	"ImagePullBackOff": cause.ImagePull, "ErrImagePull": cause.ImagePull,
}

// nodeRow reads kubectl get nodes and get csr, and the conditions of describe node.
func (p *parser) nodeRow(line string, cells []string) bool {
	switch {
	case strings.HasPrefix(cells[1], "NotReady") && len(cells) > 3 && isName(cells[0]):
		s := sighting{origin: origin{node: cells[0]}, problem: node.NodeNotReady.ID, subject: "kubelet", isSymptom: true}
		if age, err := time.ParseDuration(cells[3]); err == nil && age < bootTime {
			s.harmless = usualAtStartup
		}
		p.show(s, cells)
	case cells[0] == "Ready" && strings.Contains(line, "Kubelet stopped posting"):
		p.show(sighting{origin: origin{node: p.described.name}, problem: node.NodeNotReady.ID, cause: "kubelet_silent", subject: "kubelet"}, cells)
	case cells[0] == "Ready" && strings.Contains(line, "KubeletNotReady"):
		why, _ := cause.KubeletLog.Read(strings.TrimSpace(line))
		s := sighting{origin: origin{node: p.described.name}, problem: node.NodeNotReady.ID, subject: "kubelet", isSymptom: true}
		if why.Cause != finding.Other && has(node.NodeNotReady, why.Cause) {
			s.cause, s.isSymptom = why.Cause, false
		}
		p.show(s, cells)
	case cells[1] == "True" && pressures[cells[0]].cause != "":
		p.show(pressure(cells[0], p.described.name), cells)
	case cells[len(cells)-1] == "Pending" && strings.Contains(line, "kubernetes.io/kubelet-serving"):
		_, requestor, _ := strings.Cut(line, "system:node:")
		name, _, _ := strings.Cut(requestor, " ")
		p.show(sighting{origin: origin{node: nameOrNone(name)}, problem: node.KubeletCSRPending.ID, cause: cause.KubeletServingCert, subject: "kubelet"}, cells)
	default:
		return false
	}
	return true
}

// eventRow reads what the kubelet says of a pod in a table of events.
func (p *parser) eventRow(line string, cells []string) bool {
	at := slices.Index(cells[:min(len(cells), 4)], "Warning")
	if at < 0 || at+3 > len(cells) || isTeardown(line) {
		return false
	}
	if s, found := nodeTrouble(line); found {
		p.show(s, cells)
		return true
	}
	about := p.about
	defer func() { p.about = about }()
	start := slices.Index(cells, "kubelet")
	switch kind, name, _ := strings.Cut(cells[at+2], "/"); kind {
	case "pod", "node", "replicaset", "daemonset", "statefulset", "job":
		p.about, start = componentOfPod(name), at+2
	default:
		if name != "" {
			return true // the event of an operator is about its own work
		}
	}
	p.programLine(cause.ParseRecord(strings.Join(cells[start+1:], " ")))
	return true
}

// usage takes the name of a program from the help that it prints with an error.
func (p *parser) usage(_ string, cells []string) bool {
	isUsage := len(cells) == 2 && cells[1] == "[flags]"
	if c := componentNamed(cells[0]); isUsage && c.name != p.about.name {
		p.about = c
	}
	return isUsage
}
