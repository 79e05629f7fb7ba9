// Package cause reads one error message and says what caused it. The causes
// and their patterns are the tables of package finding.
package cause

import (
	"slices"
	"strings"
	"sync"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

var familyRules = func() map[Family]func() *ruleSet {
	sets := map[Family]func() *ruleSet{}
	for family, table := range Causes {
		sets[family] = sync.OnceValue(func() *ruleSet { return newRuleSet(rulesOf(family, table)) })
	}
	return sets
}()

// Classify returns the cause that a message shows: finding.Other if it is not
// recognised, and finding.Unknown if there is no message.
func Classify(family Family, message string) finding.Cause {
	text := normalize(message)
	if text == " " {
		return finding.Unknown
	}
	if rule := familyRules[family]().find(unwrap(family, text)); rule != nil {
		return rule.cause
	}
	return finding.Other
}

// unwrap drops the parts of a message that could only mislead.
func unwrap(family Family, text string) string {
	switch family {
	case SandboxMessage:
		return runtimeError(setupError(text))
	case MirrorMessage:
		// What follows is whatever the author of an admission policy wrote.
		text, _, _ = strings.Cut(text, "denied request")
	}
	return text
}

// setupError drops the error from tearing down a sandbox that failed to start.
func setupError(text string) string {
	for _, teardown := range []string{", failed to clean up sandbox", " failed to cleanup sandbox"} {
		if i := strings.Index(text, teardown); i > 0 {
			text = text[:i] + " "
		}
	}
	return text
}

var pluginWrappers = []string{"failed (add)", " network for ", " network: ", " network sandbox ", " to network ", " cmd: ", " grpc call"}

// runtimeError drops the kubelet's words from before the runtime's reply, so
// that a pattern can tell the runtime's own deadline from that of a plugin.
func runtimeError(text string) string {
	for _, start := range []string{"rpc error", "create pod sandbox: "} {
		i := strings.Index(text, start)
		if i < 0 || slices.ContainsFunc(pluginWrappers, func(wrapper string) bool { return strings.Contains(text[:i], wrapper) }) {
			continue
		}
		return " " + strings.TrimPrefix(text[i:], "create pod sandbox: ")
	}
	return text
}
