package cause

import (
	"bytes"
	"strconv"
	"strings"
	"time"
)

// KubeletKind says which failure a line of the kubelet's log reports.
type KubeletKind int

// The failures that ParseKubeletLine knows.
const (
	// MirrorRefused is a mirror pod that could not be created.
	MirrorRefused KubeletKind = iota + 1
	// SandboxFailed is a pod whose sandbox could not be created.
	SandboxFailed
	// StaticPodsRejected is a manifest, or on Talos the whole list of them,
	// that the kubelet will not run.
	StaticPodsRejected
)

// KubeletLine is a failure from the kubelet's log.
type KubeletLine struct {
	// Time is zero unless the line has a full date, which klog text lacks.
	Time time.Time
	Kind KubeletKind
	// Namespace and Name are the pod's, or empty if the line does not say.
	Namespace, Name string
	// Error is not redacted: pass it through redact.Text before showing it.
	Error string
}

var kubeletMessages = []struct {
	phrase []byte
	kind   KubeletKind
}{
	{[]byte("Failed creating a mirror pod"), MirrorRefused},
	{[]byte("CreatePodSandboxError"), SandboxFailed},
	{[]byte("Failed to create sandbox for pod"), SandboxFailed},
	{[]byte("CreatePodSandbox for pod"), SandboxFailed},
	{[]byte("createPodSandbox for pod"), SandboxFailed},
	{[]byte("RunPodSandbox from runtime service failed"), SandboxFailed},
	{[]byte("network is not ready: "), SandboxFailed},
	{[]byte("Failed to read pods from URL"), StaticPodsRejected},
	{[]byte("Could not process manifest file"), StaticPodsRejected},
}

// ParseKubeletLine reads one line of the kubelet's log, as JSON or klog text,
// with any prefix. It reports false for a line that is none of the KubeletKinds.
func ParseKubeletLine(line []byte) (KubeletLine, bool) {
	line = StripColour(line)
	for _, message := range kubeletMessages {
		i := bytes.Index(line, message.phrase)
		if i < 0 {
			continue
		}
		text := string(line)
		parsed := KubeletLine{Time: kubeletTime(text, i), Kind: message.kind}
		parsed.Namespace, parsed.Name = kubeletPod(text)
		parsed.Error = strings.Clone(bounded(kubeletError(text, i, len(message.phrase))))
		if parsed.Kind == StaticPodsRejected && !blamesManifest(parsed.Error) {
			return KubeletLine{}, false
		}
		return parsed, true
	}
	return KubeletLine{}, false
}

// blamesManifest tells a bad manifest from a failure to fetch the list, which
// the kubelet logs in the same words.
func blamesManifest(err string) bool {
	for _, sign := range []string{"invalid pod", "couldn't parse", "may not reference", "Invalid value", "Required value"} {
		if strings.Contains(err, sign) {
			return true
		}
	}
	return false
}

func kubeletTime(line string, message int) time.Time {
	value, found := jsonValue(line, "ts")
	if !found {
		return FindTime(line[:message])
	}
	number, _, _ := strings.Cut(value, ",")
	ts, err := strconv.ParseFloat(strings.TrimRight(number, "} "), 64)
	switch {
	case err != nil:
		return FindTime(value)
	case ts >= 1e12 && ts < 1e13:
		return time.UnixMicro(int64(ts * 1e3)).UTC()
	case ts >= 1e9 && ts < 1e10:
		return time.UnixMicro(int64(ts * 1e6)).UTC()
	}
	return time.Time{}
}

func kubeletError(line string, message, length int) string {
	if err, found := JSONString(line, "err"); found {
		return err
	}
	if err, found := klogString(line, "err"); found {
		return err
	}
	if _, block, found := strings.Cut(line, " err=<"); found {
		// klog writes an error of several lines between angle brackets.
		if end := strings.LastIndex(block, " >"); end >= 0 {
			block = block[:end]
		}
		return strings.TrimSpace(block)
	}
	// Before structured logging, the error followed the pod.
	rest := line[message+length:]
	for _, separator := range []string{`)": `, `)" failed: `} {
		if _, err, found := strings.Cut(rest, separator); found {
			return err
		}
	}
	switch {
	case strings.HasPrefix(line[message:], "network"):
		return line[message:]
	case strings.Contains(line[:message], `"msg":`):
		return "" // cut off before the error
	}
	return strings.TrimLeft(strings.TrimPrefix(rest, " for"), `": `)
}

func kubeletPod(line string) (namespace, name string) {
	ref, _ := klogString(line, "pod")
	if value, found := jsonValue(line, "pod"); found && strings.HasPrefix(value, "{") {
		object, _, _ := strings.Cut(value, "}")
		namespace, _ = JSONString(object, "namespace")
		name, _ = JSONString(object, "name")
	} else if found {
		ref = Unquote(value)
	}
	if before, after, found := strings.Cut(ref, "/"); found {
		namespace, name = before, after
	}
	if name == "" {
		namespace, name = PodInMessage(line)
	}
	if !isName(name) || (namespace != "" && !isName(namespace)) {
		return "", ""
	}
	return strings.Clone(namespace), strings.Clone(name)
}
