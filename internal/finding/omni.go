package finding

import (
	"slices"
	"strings"
)

// An omniRefusal is something that a fix may ask for, and that fails through
// Omni: even its administrators reach Talos with little more than os:operator.
type omniRefusal struct {
	// phrases are how fixes ask for it.
	phrases []string
	instead string
}

var omniRefusals = []*omniRefusal{
	{
		[]string{"remove-member", "remove the member", "remove the corrupt member", " reset --", "reset its ", "reset the ", "reset EPHEMERAL", "reset that ", "reset of that ", "reset it "},
		"Omni refuses a reset, and the removal of an etcd member. In Omni, remove the machine from the cluster, which wipes all of it, and then add it or another.",
	},
	{[]string{"talosctl bootstrap"}, "Omni refuses talosctl bootstrap. It bootstraps etcd itself, and restores a cluster from its own etcd backups."},
	{[]string{" upgrade-k8s "}, "Omni refuses upgrade-k8s. Sync the manifests, or upgrade Kubernetes, in Omni."},
	{[]string{"talosctl rollback", " upgrade --"}, "Omni refuses an upgrade or a rollback by talosctl. Choose the Talos version in Omni."},
	{[]string{" config new "}, "Omni issues no client certificates. Renew its service account: omnictl serviceaccount renew NAME"},
	{[]string{"talosctl -e "}, "Under Omni a node cannot be dialled directly. See in Omni whether the machine is connected."},
	configOwnedByOmni,
}

var configOwnedByOmni = &omniRefusal{
	[]string{" machineconfig", "apply-config", "--mode=try", "machine configuration"},
	"Omni owns the machine configuration. Read it there, and change it with a config patch.",
}

func refusedByOmni(line string) (refused []*omniRefusal) {
	comment := strings.HasPrefix(line, "#")
	if !comment && !strings.Contains(line, "talosctl ") {
		return nil
	}
	for _, refusal := range omniRefusals {
		if slices.ContainsFunc(refusal.phrases, func(phrase string) bool { return strings.Contains(line, phrase) }) {
			refused = append(refused, refusal)
		}
	}
	if comment && len(ConfigFields(line)) > 0 {
		refused = append(refused, configOwnedByOmni)
	}
	return refused
}
