package explain

import (
	"cmp"
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/collector/network"
	"github.com/taloshealthexporter/talos-health-exporter/collector/staticpod"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

func staticPodFailure(line string) []sighting {
	parsed, ok := cause.ParseKubeletLine([]byte(line))
	switch {
	case !ok:
		return bareMirrorRefusal(line)
	case parsed.Kind == cause.MirrorRefused && (parsed.Name != "" || strings.ContainsAny(line, `:=`)):
		return []sighting{mirrorRefusal(parsed)}
	case parsed.Kind == cause.StaticPodsRejected:
		s := sighting{problem: staticpod.StaticPodNotRunning.ID, cause: cause.StaticPodInvalid, text: parsed.Error}
		s.time = parsed.Time
		if strings.Contains(line, "manifest file") {
			s.note = "This manifest is a file of its own, so the other static pods on the node are not affected."
		}
		return []sighting{s}
	}
	return nil
}

// bareMirrorRefusal reads the API server's error without the kubelet's words.
// Any pod can be refused, so the error has to show that this one is a mirror.
func bareMirrorRefusal(line string) []sighting {
	_, name := cause.PodInMessage(line)
	if nodeOfMirror(name) == "" && !strings.Contains(line, "mirror pod may not ") {
		return nil
	}
	if s := mirrorRefusal(cause.KubeletLine{Name: name, Error: line}); s.cause != finding.Other {
		return []sighting{s}
	}
	return nil
}

func mirrorRefusal(line cause.KubeletLine) sighting {
	s := classified(staticpod.MirrorPodMissing.ID, cause.MirrorMessage, line.Error)
	s.time, s.node = line.Time, nodeOfMirror(line.Name)
	s.subject, s.namespace, s.name = staticPodOf(line.Name), line.Namespace, line.Name
	if s.cause == cause.PriorityClass && strings.Contains(line.Error, "no PriorityClass with name system-") {
		s.harmless = usualAtStartup
	}
	return s
}

// staticPodOf is the subject that check gives a mirror pod: its name without the
// node's, where that can be told.
func staticPodOf(mirror string) string {
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd", "kube-vip"} {
		if strings.HasPrefix(mirror, name+"-") {
			return name
		}
	}
	return mirror
}

// nodeOfMirror cuts the node from the name of a control-plane mirror pod. For
// any other, nothing shows where the pod's own name ends.
func nodeOfMirror(name string) string {
	for _, component := range []string{"kube-apiserver-", "kube-controller-manager-", "kube-scheduler-"} {
		if node, found := strings.CutPrefix(name, component); found {
			return node
		}
	}
	return ""
}

// kubeletVoices are the four lines that the kubelet logs for one attempt. The
// first quotes the last.
var kubeletVoices = []struct {
	phrase string
	voice  voice
}{
	{"CreatePodSandboxError", firstVoice},
	{"reatePodSandbox for pod", secondVoice},
	{"RunPodSandbox from", thirdVoice},
	{"create sandbox for pod", fourthVoice},
}

func (p *parser) sandboxFailure(line string, m marks) []sighting {
	// containerd quotes a sandbox's name when it cannot read its own state, and exits.
	if (!m.has(sandboxTopic) && isTeardown(line)) || strings.Contains(line, "failed to recover state") {
		return nil
	}
	parsed, isKubelet := cause.KubeletLine{}, false
	row := eventRow(line)
	if row.message == "" {
		parsed, isKubelet = cause.ParseKubeletLine([]byte(line))
	}
	text := cmp.Or(row.message, parsed.Error)
	if text == "" {
		text = errorField(line)
	}
	found, _ := p.sandboxes.Diagnose(text, "")
	s := caused(network.SandboxFailing.ID, found.Cause, text)
	if (s.cause == finding.Other || s.cause == finding.Unknown) && (!m.has(sandboxTopic) || !quotesSandboxError(text, row)) {
		return nil
	}
	s.time, s.node, s.plugin = parsed.Time, row.node, found.Plugin
	s.namespace, s.name = cmp.Or(row.namespace, parsed.Namespace), cmp.Or(row.pod, parsed.Name)
	if row.described {
		s.namespace, s.name, s.node = p.described.namespace, p.described.name, cmp.Or(row.node, p.described.node)
	}
	if s.name == "" {
		s.namespace, s.name = cause.PodInMessage(text)
	}
	for _, v := range kubeletVoices {
		if isKubelet && strings.Contains(line, v.phrase) {
			s.voice = v.voice
			break
		}
	}
	return []sighting{s}
}

// quotesSandboxError tells an error from a title or a remark in the same words.
func quotesSandboxError(text string, r row) bool {
	return r.message != "" || containsAny(text, "rpc error", "failed (add): ", "pod sandbox: ", `sandbox "`, `sandbox \"`, "sandbox k8s_", " network: ", `network "`, `network plugins "`)
}

func containsAny(text string, signs ...string) bool {
	return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(text, sign) })
}

// isTeardown spots a failure to remove a sandbox, which has the same reasons
// as a failure to create one and keeps no pod from starting.
func isTeardown(line string) bool {
	return containsAny(line, "failed (delete)", "destroy network", "KillPodSandbox", "StopPodSandbox", "teardown pod", "stop sandbox",
		"from CNI network", "Error deleting network", "del cmd: ")
}

// errorField returns the error of a structured log line, or else the line.
func errorField(line string) string {
	if strings.Contains(line, `{"`) {
		for _, key := range []string{"err", "error", "message", "networkReady"} {
			if value, found := cause.JSONString(line, key); found && findMarks([]byte(value)).has(sandboxTopic|reasonTopic) {
				return value
			}
		}
	}
	return strings.Trim(line, "` \t")
}
