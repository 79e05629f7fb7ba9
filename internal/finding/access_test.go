package finding

import (
	"strings"
	"testing"
)

func TestAim(t *testing.T) {
	access := Access{Kubeconfig: "/my files/kube", KubeContext: "b", KubeServer: "https://s", Talosconfig: "/t", TalosContext: "c", TalosEndpoints: "e1,e2"}
	flags := strings.NewReplacer("<K>", "--kubeconfig '/my files/kube' --context b --server https://s", "<T>", "--talosconfig /t --context c -e e1,e2",
		"<O>", "--kubeconfig '/my files/kube' --kube.context b --kube.server https://s --talosconfig /t --talos.context c --talos.endpoints e1,e2")
	for script, want := range map[string]string{
		"kubectl get pods -o name | xargs -r -n 1 kubectl logs":     "kubectl <K> get pods -o name | xargs -r -n 1 kubectl <K> logs",
		`talosctl -n a restart -k "$(talosctl -n a containers -k)"`: `talosctl <T> -n a restart -k "$(talosctl <T> -n a containers -k)"`,
		"talosctl -n a time && talosctl -n b time":                  "talosctl <T> -n a time && talosctl <T> -n b time",
		"talosctl -e a -n a version":                                "talosctl --talosconfig /t --context c -e a -n a version",
		"kubectl --server https://a get nodes":                      "kubectl --kubeconfig '/my files/kube' --context b --server https://a get nodes",
		"helm -n helm get values kubectl":                           "helm --kubeconfig '/my files/kube' --kube-context b --kube-apiserver https://s -n helm get values kubectl",
		"# With talosctl 1.13: talosctl -n a etcd remove-member 1":  "# With talosctl 1.13: talosctl <T> -n a etcd remove-member 1",
		"# Run talosctl bootstrap once, and not with kubectl.":      "# Run talosctl <T> bootstrap once, and not with kubectl.",
		`kubectl get ns 'it'\''s; kubectl x'`:                       `kubectl <K> get ns 'it'\''s; kubectl x'`,
		"ssh a 'sudo kubectl get pods'":                             "ssh a 'sudo kubectl get pods'",
		"kubectl apply -f - <<'EOF'\nkubectl get\nEOF\nkubectl get": "kubectl <K> apply -f - <<'EOF'\nkubectl get\nEOF\nkubectl <K> get",
		"cat log | talos-health-exporter explain -":                 "cat log | talos-health-exporter explain <O> -",
		"talos-health-exporter check":                               "talos-health-exporter check <O>",
	} {
		if got := access.Aim(script); got != flags.Replace(want) {
			t.Errorf("got  %s\nwant %s", got, flags.Replace(want))
		}
		if got := (Access{}).Aim(script); got != script {
			t.Errorf("with no flags, got %s", got)
		}
	}
	if got := (Access{KubeContext: "a\nreboot"}).Aim("# Try kubectl get ns"); strings.Contains(got, "\n") {
		t.Errorf("a context ends the comment: %s", got)
	}
}

func TestWhatOmniRefusesIsNotRun(t *testing.T) {
	omni := Access{Omni: true}
	got := omni.Aim("talosctl -n a etcd members\ntalosctl -n a etcd remove-member 1\n# Then reset its EPHEMERAL partition.")
	if want := "talosctl -n a etcd members\n# talosctl -n a etcd remove-member 1\n# Then reset its EPHEMERAL partition.\n# Omni refuses a reset"; !strings.HasPrefix(got, want) || strings.Count(got, "Omni refuses") != 1 {
		t.Errorf("got:\n%s", got)
	}
	for _, allowed := range []string{"talosctl -n a etcd defrag", "talosctl -n a etcd alarm disarm", "talosctl -n a etcd snapshot s", "talosctl -n a dmesg | grep -iE 'reset adapter'", "kubectl get ns apply-config"} {
		if got := omni.AimCommand(allowed); got != allowed {
			t.Errorf("%s became %q", allowed, got)
		}
	}
	if got := omni.AimCommand("talosctl -e a -n a version"); got != "" {
		t.Errorf("got %q", got)
	}
}

func TestAFixNamesBothFormsWhereEitherCanBeInUse(t *testing.T) {
	step := Step{Say: "Set machine.kubelet.nodeIP.validSubnets and cluster.etcd.advertisedSubnets."}
	for target, named := range map[Target]bool{{}: true, {TalosMinor: 14}: true, {TalosMinor: 13}: false, {Platform: NotTalos}: false} {
		got := target.Script(OwnPartition("ETCD"), step)
		if strings.Contains(got, "has KubeNodeConfig for machine.kubelet.nodeIP.validSubnets. ") != named || strings.Contains(got, "get volumestatus ETCD") != named {
			t.Errorf("%+v:\n%s", target, got)
		}
	}
}
