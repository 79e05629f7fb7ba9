package cause

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// The subjects of what machined logs while etcd tries to join.
const (
	joinError  = "join"
	joinNotice = "notice"
)

// PreparationError finds, in machined's log, why a service is still being
// prepared: its image cannot be pulled, or etcd cannot join.
func PreparationError(line []byte) (Line, bool) {
	if bytes.Contains(line, []byte("etcd is waiting to join")) {
		return Line{Cause: NotBootstrapped, Subject: joinNotice}, true
	}
	_, err, retried := bytes.Cut(line, []byte("retrying error: "))
	if !retried {
		return Line{}, false
	}
	if found, _ := TalosLog.Match(line); found.Family == ImageMessage {
		return found, true
	}
	found, _ := EtcdLog.Match(err)
	return Line{Cause: cmp.Or(found.Cause, finding.Other), Subject: joinError, Message: string(err)}, bytes.Contains(err, []byte("member"))
}

// HoldsUp picks the PreparationError of a service, of those since a time. Talos
// logs one once and retries in silence, so it holds until a later step begins.
func HoldsUp(kept []Line, service string, since time.Time) (Line, bool) {
	pulled := false
	for _, l := range slices.Backward(kept) {
		switch image := l.Subject[strings.LastIndexByte(l.Subject, '/')+1:]; {
		case l.Time.Before(since.Truncate(time.Second)):
		case l.Family == ImageMessage && !pulled && strings.Contains(image, service):
			return l, true
		case service == "etcd" && l.Subject == joinError:
			return l, true
		case service == "etcd" && l.Subject == joinNotice:
			pulled = true
		}
	}
	return Line{}, false
}

// PodSyncError finds, in the kubelet's log, why it cannot start a pod. The
// Subject is the pod's namespace/name.
func PodSyncError(line []byte) (Line, bool) {
	if !bytes.Contains(line, []byte("Error syncing pod")) {
		return Line{}, false
	}
	r := ParseRecord(string(line))
	namespace, name := kubeletPod(r.Text)
	message := r.Message()
	if name == "" || strings.Contains(message, "BackOff") && !strings.Contains(message, "ErrImagePull") {
		return Line{}, false
	}
	why := cmp.Or(programs[ContainerLog]().rules.read(message).Cause, finding.Other)
	return Line{Cause: why, Subject: namespace + "/" + name, Message: message, Time: r.Time()}, true
}

// ForwardingError finds a query that CoreDNS got no answer to. The Subject is
// the domain of the name.
func ForwardingError(line []byte) (Line, bool) {
	_, query, found := bytes.Cut(line, []byte("plugin/errors: 2 "))
	if !found {
		return Line{}, false
	}
	match, _ := ContainerLog.MatchRecord(ParseRecord(string(line)))
	name, _, _ := strings.Cut(string(query), ". ")
	labels := strings.Split(name, ".")
	match.Subject = strings.Join(labels[max(len(labels)-2, 0):], ".")
	return match, match.Cause == DNSUpstreamUnreachable
}

// SkippedNodeIP finds, in the log of Talos's controllers, that the node has more
// than one address that could be the kubelet's.
func SkippedNodeIP(line []byte) (Line, bool) {
	if !bytes.Contains(line, []byte("node IP skipped")) {
		return Line{}, false
	}
	return Line{Cause: finding.Other, Message: ParseRecord(string(StripColour(line))).Message()}, true
}
