package cause

import (
	"fmt"
	"testing"
)

func TestDiagnoserTellsWordingsApart(t *testing.T) {
	message := func(id int, pod, plugin, why string) string {
		return fmt.Sprintf(`failed to setup network for sandbox "%064x": plugin type=%q failed (add): pod %s: %s`, id, plugin, pod, why)
	}
	const noSubnet, full = "open /run/flannel/subnet.env: no such file or directory", "no IP addresses available in range set"
	var d Diagnoser
	_, first := d.Diagnose(message(1, "web-one", "flannel", noSubnet), "web-one")
	for _, c := range []struct {
		plugin, why string
		same        bool
	}{{"flannel", noSubnet, true}, {"flannel", full, false}, {"bridge", noSubnet, false}} {
		text := message(2, "web-two", c.plugin, c.why)
		got, wording := d.Diagnose(text, "web-two")
		if want := (Diagnosis{Classify(SandboxMessage, text), Plugin(text)}); got != want || (wording == first) != c.same {
			t.Errorf("%s: got %v, want %v; same wording should be %v", text, got, want, c.same)
		}
	}
	for i := range 2 * maxWordings {
		d.Diagnose(fmt.Sprint("attempt ", i), "")
	}
	if len(d.known) > maxWordings {
		t.Errorf("it remembers %d wordings", len(d.known))
	}
}
