package standin

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// KubeletLine is one JSON line of the kubelet's log.
type KubeletLine struct {
	// At defaults to now. An earlier line takes its place in the log by time.
	At time.Time
	// Caller defaults to a line of kubelet.go.
	Caller  string
	Message string
	// Namespace and Pod name the pod that the line is about, if any.
	Namespace, Pod string
	// Err makes the line an error.
	Err string
}

// LogKubelet appends lines to the kubelet's log.
func (n *Node) LogKubelet(lines ...KubeletLine) {
	defer n.lock()()
	for _, line := range lines {
		n.appendEntry(KubeletLog, line.entry())
	}
}

// LogMirrorPodRefused logs that the API server refused a mirror pod, whose name has the node suffix.
func (n *Node) LogMirrorPodRefused(namespace, pod string, refusal error) {
	n.LogKubelet(KubeletLine{Message: "Failed creating a mirror pod", Namespace: namespace, Pod: pod, Err: refusal.Error()})
}

func (l KubeletLine) entry() entry {
	rest := `"caller":` + quote(cmp.Or(l.Caller, "kubelet/kubelet.go:3222")) + `,"msg":` + quote(l.Message)
	if l.Err == "" {
		rest += `,"v":0`
	}
	if l.Pod != "" {
		rest += `,"pod":{"name":` + quote(l.Pod) + `,"namespace":` + quote(l.Namespace) + `}`
	}
	if l.Err != "" {
		rest += `,"err":` + quote(l.Err)
	}
	return entry{at: l.At, format: func(clock time.Time) string {
		return fmt.Sprintf(`{"ts":%.3f,%s}`, float64(clock.UnixMicro())/1000, rest)
	}}
}

// ControllerFailure is an error line of the controller-runtime log.
type ControllerFailure struct {
	// At defaults to now. An earlier line takes its place in the log by time.
	At time.Time
	// Controller is a name such as "k8s.ManifestApplyController".
	Controller string
	// Message defaults to "controller failed". Informers use others, such as "kubernetes endpoint watch error".
	Message string
	Err     string
}

const (
	controllerFailed = "controller failed"

	levelDebug = "\x1b[35mDEBUG\x1b[0m"
	levelInfo  = "\x1b[34mINFO\x1b[0m"
	levelError = "\x1b[31mERROR\x1b[0m"

	// From Talos 1.8 a controller's first errors stay out of the kernel log.
	errorsKeptFromKernelLog = 4
	kernelLineBytes         = 976
)

// LogControllerFailure appends failures to the controller-runtime log, and to the kernel's as Talos would.
func (n *Node) LogControllerFailure(failures ...ControllerFailure) {
	defer n.lock()()
	if n.failures == nil {
		n.failures = map[string]int{}
	}
	for _, failure := range failures {
		text := failure.text()
		n.appendEntry(ControllerLog, controllerEntry(failure.At, levelError, text))
		n.failures[failure.Controller]++
		if n.failures[failure.Controller] > errorsKeptFromKernelLog || !n.version.since(8) {
			n.appendEntry(kernelLog, kernelEntry(failure.At, text))
		}
	}
}

func (f ControllerFailure) text() string {
	return controllerText(cmp.Or(f.Message, controllerFailed), f.Controller, `, "error": `+quote(f.Err))
}

func controllerText(message, controller, moreFields string) string {
	return message + ` {"component": "controller-runtime", "controller": ` + quote(controller) + moreFields + "}"
}

func controllerEntry(at time.Time, level, text string) entry {
	return entry{at: at, format: func(clock time.Time) string {
		return clock.UTC().Format("2006-01-02T15:04:05.000Z") + " " + level + " " + text
	}}
}

// FailPull restarts a service with an image that its registry lacks. Talos logs
// the error once, and tries again in silence.
func (n *Node) FailPull(service, image string) {
	n.SetService(service, Service{State: StatePreparing, Health: Unhealthy, Message: "Running pre state"})
	defer n.lock()()
	for _, text := range []string{
		"pulling image " + image + ": starting...",
		fmt.Sprintf("retrying error: failed to pull image %[1]q: failed to resolve reference %[1]q: %[1]s: not found", image),
		"pulling image " + image + ": starting...",
	} {
		n.appendEntry("machined", entry{format: func(clock time.Time) string {
			return clock.UTC().Format("2006/01/02 15:04:05.000000 [talos] 2006/01/02 15:04:05 ") + text
		}})
	}
}

// KernelLine is a record that the kernel wrote.
type KernelLine struct {
	// At defaults to now, and Priority to "err".
	At             time.Time
	Priority, Text string
}

// LogKernel appends records to the kernel's log.
func (n *Node) LogKernel(lines ...KernelLine) {
	defer n.lock()()
	for _, line := range lines {
		n.appendEntry(kernelLog, entry{at: line.At, format: func(clock time.Time) string {
			return fmt.Sprintf("kern: %7s: [%s]: %s", cmp.Or(line.Priority, "err"), clock.UTC().Format(time.RFC3339Nano), line.Text)
		}})
	}
}

// LogTask writes a line of a task to the kernel's log, as "NAME (1/1): starting".
func (n *Node) LogTask(text string) {
	defer n.lock()()
	n.appendEntry(kernelLog, kernelEntry(time.Time{}, "task "+text))
}

func kernelEntry(at time.Time, text string) entry {
	text = "[talos] " + text
	if len(text) > kernelLineBytes {
		text = text[:kernelLineBytes-len("...")] + "..."
	}
	return entry{at: at, format: func(clock time.Time) string {
		return "user: warning: [" + clock.UTC().Format(time.RFC3339Nano) + "]: " + text
	}}
}

// quote writes a JSON string as zap does, with markup left as it is.
func quote(text string) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // A string always encodes.
	return strings.TrimSuffix(quoted.String(), "\n")
}
