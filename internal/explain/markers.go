package explain

import (
	"bytes"
	"encoding/binary"
)

// A topic is the kind of message that a marker announces. Topics are bits.
type topic uint16

const (
	controllerTopic topic = 1 << iota
	mirrorTopic
	manifestTopic
	// sandboxTopic is a sandbox failure, whatever its cause.
	sandboxTopic
	// reasonTopic is the innermost part of one, pasted without the rest. It is
	// reported only if it shows a cause.
	reasonTopic
	webhookTopic
	etcdTopic
	rbacTopic
	eventsTopic
	noticeTopic
)

// markers are the phrases that make a line worth parsing, in any case. Each
// has at least four bytes, and there are at most 128.
var markers = []struct {
	phrase string
	topic  topic
}{
	{"controller failed", controllerTopic},
	{"watch error", controllerTopic},

	{"failed creating a mirror pod", mirrorTopic},
	{"mirror pod may not ", mirrorTopic},
	{"must be less than or equal to ", mirrorTopic},
	{"failed to read pods from url", manifestTopic},
	{"could not process manifest file", manifestTopic},

	{"create pod sandbox: ", sandboxTopic},
	{"failed create pod sandbox.", sandboxTopic},
	{"create sandbox for pod", sandboxTopic},
	{"createpodsandbox for pod", sandboxTopic},
	{"createpodsandboxerror", sandboxTopic},
	{"runpodsandbox from runtime service failed", sandboxTopic},
	{"run pod sandbox", sandboxTopic},
	{"setup network for sandbox", sandboxTopic},
	{"create pod network sandbox", sandboxTopic},
	{"set up sandbox container", sandboxTopic},
	{"cni failed to set up pod", sandboxTopic},
	{"failed (add)", sandboxTopic},
	{"error adding container to network", sandboxTopic},
	{"failed to start sandbox", sandboxTopic},
	{"failed to get network status for ", sandboxTopic},
	{"failed to get sandbox image", sandboxTopic},
	{"failed to get sandbox runtime", sandboxTopic},
	{"failed to reserve sandbox name", sandboxTopic},
	{"network is not ready: ", sandboxTopic},
	{"setup network for pod", sandboxTopic},
	{"create a sandbox for pod", sandboxTopic},
	{"creating pod sandbox with name", sandboxTopic},
	{"failed to generate sandbox ", sandboxTopic},
	{"failed to create sandbox container", sandboxTopic},
	{"error reserving pod name", sandboxTopic},

	{"/subnet.env", reasonTopic},
	{"failed to find plugin", reasonTopic},
	{"incompatible cni versions", reasonTopic},
	{"no ip addresses available", reasonTopic},
	{"failed to assign an ip address", reasonTopic},
	{"unable to allocate ip", reasonTopic},
	{"already has an ip address", reasonTopic},
	{"unable to connect to cilium", reasonTopic},
	{"unable to create endpoint", reasonTopic},
	{"error getting clusterinformation", reasonTopic},
	{"calico/nodename: ", reasonTopic},
	{"multus: [", reasonTopic},
	{"networkready=false", reasonTopic},
	{"cni plugin not initialized", reasonTopic},
	{"cni config uninitialized", reasonTopic},
	{"no cni configuration file", reasonTopic},
	{"no networks found in", reasonTopic},
	{"no runtime for ", reasonTopic},
	{"failed to find runtime handler", reasonTopic},
	{"thin pool has ", reasonTopic},
	{`" is reserved for "`, reasonTopic},
	{"failed to delegate add", reasonTopic},
	{"rewrite resolv.conf failed", reasonTopic},
	{"failed to setup network: ", reasonTopic},
	{"cannot create sandbox", reasonTopic},
	{"to cni network", reasonTopic},
	{"error adding network: ", reasonTopic},
	{"add cmd: ", reasonTopic},
	{"netplugin failed", reasonTopic},
	{"failed to allocate for range", reasonTopic},
	{"failed to set bridge addr", reasonTopic},
	{"request ip return ", reasonTopic},
	{"expected cgroupspath", reasonTopic},
	{"cgroup-parent for systemd", reasonTopic},

	{"calling webhook, failing ", webhookTopic},
	{"failed calling webhook ", webhookTopic},
	{"failed calling admission webhook ", webhookTopic},
	{"failed to call webhook: ", webhookTopic},

	{"trace[", etcdTopic},
	{"slow fdatasync", etcdTopic},
	{"apply request took too long", etcdTopic},

	{".rbac.authorization.k8s.io ", rbacTopic},
	{"kubectl ", rbacTopic},

	{"low on resource: ", noticeTopic},
	{"had condition: [", noticeTopic},
	{"to reclaim", noticeTopic},
	{"garbage collect required", noticeTopic},
	{"taint {node.", noticeTopic},
	{"restarting failed container", noticeTopic},
	{"currently unable to handle", noticeTopic},
	{"stale groupversion", noticeTopic},
	{"failed to list *", noticeTopic},
	{"containererror: ", noticeTopic},
	{"found high clock drift", noticeTopic},
	{"no serving certificate available", noticeTopic},
	{"timed out waiting for read index", noticeTopic},
	{"readindex response took too long", noticeTopic},
	{`still waiting on: "kubernetes"`, noticeTopic},
	{"is not healthy after", noticeTopic},
	{"starting a new election", noticeTopic},
	{"elected leader", noticeTopic},
	{"peer became active", noticeTopic},
	{"adjusting time (", noticeTopic},
	{`-> ready"`, noticeTopic},
	{"diagnostic resolved", noticeTopic},

	{`"involvedobject":`, eventsTopic},
	{`"regarding":`, eventsTopic},
}

// marks are the markers that a text holds.
type marks struct {
	found  markerSet
	topics topic
}

// A markerSet has a bit for each index of markers.
type markerSet [2]uint64

func (s *markerSet) add(i uint8) { s[i/64] |= 1 << (i % 64) }

func (s markerSet) overlaps(other markerSet) bool { return s[0]&other[0]|s[1]&other[1] != 0 }

func (m marks) has(topics topic) bool { return m.topics&topics != 0 }

func (m marks) with(other marks) marks {
	return marks{markerSet{m.found[0] | other.found[0], m.found[1] | other.found[1]}, m.topics | other.topics}
}

const markerHashBits = 13

// markersByStart gives the markers that may start with four bytes, so that one
// pass over a line finds them all. Nearly every line has none.
var markersByStart = func() (table [1 << markerHashBits][]uint8) {
	for i, marker := range markers {
		h := hashStart([]byte(marker.phrase))
		table[h] = append(table[h], uint8(i))
	}
	return table
}()

// startsMarker is markersByStart made small enough for the fastest cache.
var startsMarker = func() (table [1 << markerHashBits]bool) {
	for h := range table {
		table[h] = markersByStart[h] != nil
	}
	return table
}()

func hashStart(text []byte) uint32 {
	const lowerCase = 0x20202020
	return (binary.LittleEndian.Uint32(text) | lowerCase) * 2654435761 >> (32 - markerHashBits)
}

func findMarks(text []byte) (m marks) {
	for ; len(text) >= 4; text = text[1:] {
		if h := hashStart(text); startsMarker[h] {
			m.addOpening(text, markersByStart[h])
		}
	}
	return m
}

// addOpening adds those of the candidates that text starts with. Many share
// their first word, so the last byte is compared first.
func (m *marks) addOpening(text []byte, candidates []uint8) {
	for _, candidate := range candidates {
		marker := &markers[candidate]
		if n := len(marker.phrase); n <= len(text) && text[n-1]|0x20 == marker.phrase[n-1]|0x20 && bytes.EqualFold(text[:n], []byte(marker.phrase)) {
			m.found.add(candidate)
			m.topics |= marker.topic
		}
	}
}
