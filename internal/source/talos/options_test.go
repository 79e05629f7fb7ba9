package talos

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestOmniIsPolledLessOften(t *testing.T) {
	const contexts = `contexts:
  omni: {endpoints: [127.0.0.1], auth: {siderov1: {identity: reader@example.invalid}}}
  direct: {endpoints: [127.0.0.1], auth: {basic: {username: reader}}}
`
	path := filepath.Join(t.TempDir(), "talosconfig")
	if err := os.WriteFile(path, []byte(contexts), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		context string
		spare   bool
		want    time.Duration
	}{{"omni", true, OmniInterval}, {"omni", false, DefaultInterval}, {"direct", true, DefaultInterval}} {
		if got := (Options{Talosconfig: path, Context: test.context, SpareOmni: test.spare}).withDefaults().Interval; got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
