package cause

import (
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// Family is a kind of error message, with its own table of causes.
type Family string

// The families of messages.
const (
	SandboxMessage    Family = "sandbox"
	MirrorMessage     Family = "mirror"
	ControllerMessage Family = "controller"
	WebhookMessage    Family = "webhook"
)

// Causes holds each family's causes in the order that they are tried,
// with Other last. A specific reason comes before the wrappers that carry it.
// The patterns of Other are tried first: they are errors that show none of the
// causes, whatever words surround them.
//
// Patterns see a message in lower case, with a space at each end, one space
// between words, no backslashes, and " for every kind of quotation mark. Object
// names hold no spaces, so a pattern that includes one cannot match a name.
var Causes = map[Family][]finding.CauseEntry{
	SandboxMessage:    sandboxCauses,
	MirrorMessage:     mirrorCauses,
	ControllerMessage: slices.Concat(machineCauses, pick(taskCauses, ConfigInvalid, ConfigDownloadFailed, UnmountBusy), controllerCauses),
	WebhookMessage:    webhookCauses,

	EtcdMessage:         union(etcdTable, described(imageCauses)),
	ServiceMessage:      union(kubeletTable, etcdCauses, described(imageCauses)),
	ContainerMessage:    union(containerTable, described(etcdCauses), described(imageCauses)),
	ImageMessage:        imageCauses,
	DiskMessage:         diskCauses,
	FilesystemMessage:   filesystemCauses,
	MemoryMessage:       slices.Concat(kernelOOMCauses, talosOOMCauses),
	ContainerOOMMessage: containerOOMCauses,
	StorageMessage:      storageCauses,
	NICMessage:          nicCauses,
	KernelMessage:       kernelCauses,
	VolumeMessage:       volumeCauses,
	DNSMessage:          dnsCauses,
	TimeMessage:         timeCauses,
	DiscoveryMessage:    discoveryCauses,
	NetworkMessage:      networkCauses,
	TaskMessage:         union(taskTable, described(imageCauses)),
	ClientMessage:       slices.Concat(clientCauses, described(refusedTasks)),
}

// Parts of patterns for the errors of Go's network stack, which read the same
// in every program.
const (
	refusedText     = `(connection refused|actively refused)`
	unreachableText = `(no route to host|(network|host) is (unreachable|down)|no such host|server misbehaving)`
	droppedText     = `(: eof|unexpected eof|connection reset|broken pipe|closed network connection|connection lost|goaway|closed idle connection|transport is closing)`
	deadlineText    = `(deadline exceeded|exceed context deadline|i/o timeout|timeout exceeded|handshake timeout|timed out)`
	transportText   = `(` + refusedText + `|` + unreachableText + `|` + droppedText + `|` + deadlineText + `|dial tcp|while waiting for connection)`
	certificateText = `( x509: |failed to verify certificate|tls: (bad|expired|unknown|revoked) certificate|tls: certificate required)`
	credentialText  = `(: unauthorized[ ",.\]]|client to provide credentials|must be logged in)`
	rbacText        = `(user \S+ cannot (get|list|watch|create|update|patch|delete) |is forbidden: user ")`
	// proxyReplyText is a bare HTTP status after a URL: a proxy refused to connect.
	proxyReplyText = `https://\S+: (forbidden|service unavailable|bad gateway|gateway time-?out|proxy authentication required)`
)
