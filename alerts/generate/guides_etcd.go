package main

import "github.com/taloshealthexporter/talos-health-exporter/internal/finding"

var etcdGuides = map[string]guide{
	"TalosEtcdQuorumLost": {
		problems: []finding.Problem{"etcd_quorum_lost"},
		meaning:  "No etcd member sees a leader. This alert stands for its consequences: API servers that are not ready, a dead endpoint, lapsed leases and a blind exporter. Talos goes on calling kube-apiserver Ready.",
		fix:      "Restore a majority of the members. Use `talosctl -e` with a node's own address, since a Talos VIP needs etcd. A Talos ServiceAccount's certificate cannot be renewed meanwhile, so the exporter may go blind within hours.",
		proof:    finding.Step{Say: "Each member names the same leader, and shows no errors.", Run: "talosctl -n {address} etcd status"},
	},
	"TalosEtcdAlarm": {
		problems: []finding.Problem{"etcd_alarm"},
		meaning:  "A member has raised NOSPACE or CORRUPT. Talos still calls the etcd service healthy.",
		fix:      "Remove the cause, and only then disarm the alarm.",
		proof:    finding.Step{Say: "The list of alarms is empty.", Run: "talosctl -n {address} etcd alarm list"},
	},
	"TalosEtcdMemberUnhealthy": {
		problems: []finding.Problem{"etcd_member_unhealthy"},
		meaning:  "The member on a node that answers is stopped, fails its health check or sees no leader, while the cluster has quorum. This alert stands for that node's control-plane pods too.",
		fix:      "Reboot or upgrade no other control-plane node until this member is back.",
		proof:    finding.Step{Say: "The service is Running, and its health is OK.", Run: "talosctl -n {address} service etcd"},
	},
	"TalosEtcdMemberWithoutNode": {
		problems: []finding.Problem{"etcd_member_without_node"},
		meaning:  "etcd lists a member that matches no control-plane node by name or address. It is mostly left by a machine that was replaced without a graceful reset.",
		names:    "NAME is the member's ID.",
		fix:      "Remove the member once you know that its machine is gone. If the machine is there, its peer address is on the wrong network: set `cluster.etcd.advertisedSubnets`.",
		proof:    finding.Step{Say: "There is one member for each control-plane node.", Run: "talosctl -n {peer} etcd members"},
	},
	"TalosEtcdNodeWithoutMember": {
		problems: []finding.Problem{"etcd_node_without_member"},
		meaning:  "A control-plane node has not joined etcd, or its member was removed.",
		fix:      "Remove any dead member, and let a learner finish. A node whose member was removed keeps its old data, and joins only after its EPHEMERAL partition is reset.",
		proof:    finding.Step{Say: "The node is listed, and is not a learner.", Run: "talosctl -n {peer} etcd members"},
	},
	"TalosEtcdMembersDiffer": {
		problems: []finding.Problem{"etcd_members_differ"},
		meaning:  "Control-plane nodes have given different lists of members for longer than a change takes to spread.",
		fix:      "Decide which side holds the data that you want before you reset anything. Take the other side out of the load balancer.",
		proof:    finding.Step{Say: "Every control-plane node gives the same list.", Run: "talosctl -n {address} etcd members"},
	},
	"TalosEtcdLearnerStuck": {
		problems: []finding.Problem{"etcd_learner"},
		meaning:  "A new member joins as a learner, and is promoted once it has caught up. This one has not been.",
		fix:      "Fix the path between the learner and the leader, and check that its peer address is on a network that the others reach.",
		proof:    finding.Step{Say: "No member is a learner.", Run: "talosctl -n {peer} etcd members"},
	},
	"TalosEtcdMemberLagging": {
		problems: []finding.Problem{"etcd_member_lagging"},
		meaning:  "A healthy voting member stays further behind the others than `thresholds.etcd_raft_lag`, by default 1000 raft entries.",
		fix:      "Move busy workloads off its disk, or give it a faster one. It catches up by itself.",
		proof:    finding.Step{Say: "Its applied index is close to that of its peer.", Run: "talosctl -n {address},{peer} etcd status"},
	},
	"TalosEtcdSpaceLow": {
		problems: []finding.Problem{"etcd_space_low"},
		meaning:  "A member's database file has reached `thresholds.etcd_space_ratio` of its quota, by default 80%. The quota counts the whole file, with its free pages.",
		fix:      "Make room before the quota is reached: after that, nothing can be written until the alarm is disarmed.",
		proof:    finding.Step{Say: "Each member's database is well below its quota, which is 2 GiB by default.", Run: "talosctl -n {address} etcd status"},
	},
	"TalosEtcdWritesFailing": {
		problems: []finding.Problem{"etcd_writes_failing"},
		meaning:  "An API server's own metrics show writes to etcd failing again and again. A single failure does not count.",
		fix:      "Fix what etcd's log names. If one API server alone is affected, start with the member on its node.",
		proof:    finding.Step{Say: "The counts stand still between two runs, a minute apart.", Run: "kubectl get --raw /metrics | grep ^etcd_request_errors_total"},
	},
	"TalosEtcdSlow": {
		problems: []finding.Problem{"etcd_slow"},
		meaning:  "An API server's own metrics show slow writes to etcd again and again. A single slow write does not count.",
		fix:      "Keep storage systems, logs and image pulls off the disk that etcd uses, or move etcd to a faster one.",
		proof:    finding.Step{Say: "No finding says that writes are slow. That takes a few minutes of quick ones.", Run: "talos-health-exporter check"},
	},
}
