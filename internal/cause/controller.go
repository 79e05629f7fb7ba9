package cause

import (
	"bytes"
	"strings"
	"time"
)

// ControllerLine is a failure from the log of Talos's controllers.
type ControllerLine struct {
	// Time is zero unless the line has a full date.
	Time time.Time
	// Controller is a name such as k8s.ManifestApplyController.
	Controller string
	// Error is not redacted: pass it through redact.Text before showing it.
	Error string
}

// ParseControllerLine reads one line of the controller-runtime log or of dmesg.
// It reports false unless a controller failed or one of its watches did.
func ParseControllerLine(line []byte) (ControllerLine, bool) {
	line = StripColour(line)
	i := bytes.Index(line, []byte("controller failed"))
	if i < 0 {
		i = bytes.Index(line, []byte("watch error"))
	}
	if i < 0 {
		return ControllerLine{}, false
	}
	// The kernel writes each backslash as \x5c.
	fields := strings.ReplaceAll(string(line[i:]), `\x5c`, `\`)
	controller, _ := JSONString(fields, "controller")
	if !isControllerName(controller) {
		return ControllerLine{}, false
	}
	err, _ := JSONString(fields, "error")
	return ControllerLine{
		Time:       FindTime(string(line[:i])),
		Controller: strings.Clone(controller),
		Error:      strings.Clone(bounded(strings.TrimSpace(err))),
	}, true
}

// isControllerName accepts package.Type, and so keeps free text out of labels.
func isControllerName(name string) bool {
	const maxName = 128
	return len(name) <= maxName && strings.Contains(name, ".") && !strings.ContainsFunc(name, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("._-[]", r)
	})
}
