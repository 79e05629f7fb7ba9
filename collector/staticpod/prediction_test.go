package staticpod

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// The findings of several nodes share this fix, so it gets pasted more than once.
func TestRemovingALimitRangeTwiceKeepsTheCopy(t *testing.T) {
	const kubectl = `kubectl() { [ -e live ] || return 1; if [ "$3" = delete ]; then rm live; else cat live; fi; }`
	fix := finding.Target{Namespace: "kube-system", Name: "small"}.Script(removeLimitRange...)
	shell := exec.CommandContext(t.Context(), "sh", "-c", strings.Join([]string{kubectl, "echo limits > live", "{", fix, fix, "} > output", "ls live; cat limitrange-small.yaml"}, "\n"))
	shell.Dir = t.TempDir()
	if kept, err := shell.Output(); err != nil || string(kept) != "limits\n" {
		t.Errorf("what is left is %q: %v", kept, err)
	}
}
