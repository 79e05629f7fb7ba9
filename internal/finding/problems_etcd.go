package finding

// Problems of etcd.
const (
	EtcdQuorumLost        Problem = "etcd_quorum_lost"
	EtcdAlarm             Problem = "etcd_alarm"
	EtcdMemberUnhealthy   Problem = "etcd_member_unhealthy"
	EtcdMemberWithoutNode Problem = "etcd_member_without_node"
	EtcdNodeWithoutMember Problem = "etcd_node_without_member"
	EtcdMembersDiffer     Problem = "etcd_members_differ"
	EtcdLearner           Problem = "etcd_learner"
	EtcdMemberLagging     Problem = "etcd_member_lagging"
	EtcdSpaceLow          Problem = "etcd_space_low"
	EtcdWritesFailing     Problem = "etcd_writes_failing"
	EtcdSlow              Problem = "etcd_slow"
)

// Causes of etcd's problems.
const (
	MembersDown     Cause = "members_down"
	EtcdCorrupt     Cause = "etcd_corrupt"
	NotBootstrapped Cause = "not_bootstrapped"
	NoLeader        Cause = "no_leader"
	NodeReplaced    Cause = "node_replaced"
	Fragmented      Cause = "fragmented"
	DataGrowth      Cause = "data_growth"
)

var (
	readEtcdService = Step{"See what the etcd service on {node} last did.", "talosctl -n {address} service etcd"}
	readEtcdLog     = Step{"Read the log of that member.", "talosctl -n {address} logs etcd --tail 50"}
	readEtcdStatus  = Step{"See the size and raft position of the member on {node}.", "talosctl -n {address} etcd status"}
	defragment      = Step{
		"Defragment the member on {node}. It blocks meanwhile, so do one member at a time, the leader last.",
		"talosctl -n {address} etcd defrag",
	}
	countStoredObjects = Step{
		"See which kind of object takes the room.",
		"kubectl get --raw /metrics | grep -E '^apiserver_(storage|resource)_objects' | sort -k2 -gr | head",
	}
	raiseQuota = Step{Say: "If the size in use is itself near the quota, raise quota-backend-bytes under cluster.etcd.extraArgs, to 8 GiB at most, and reboot the control-plane nodes one by one."}

	troubledEtcdWrites = []Step{
		{"Look for slow disk syncs, elections and lost peers in the log of etcd.", "talosctl -n {address} logs etcd --tail 2000 | grep -E 'slow fdatasync|took too long|elected|lost|space'"},
		{"Where etcd is a static pod, look there.", "kubectl -n kube-system logs -l component=etcd --tail 2000 --prefix | grep -E 'slow fdatasync|took too long|elected|lost|space'"},
		{Say: "Slow syncs mean that the disk is too slow or shared with a busy workload. Elections mean that the network or the CPU is."},
	}
)

// FindCorruptMember is the fix for a CORRUPT alarm that points to no node.
var FindCorruptMember = []Step{
	{"Take a snapshot first.", "talosctl -n {address} etcd snapshot etcd-before-repair.snapshot"},
	{"On each control-plane node, see whose data etcd found to differ.", "talosctl -n {address} logs etcd | grep -iE 'corrupt|mismatch|inconsisten' | tail"},
	{Say: "Once no member that differs is left, run talosctl etcd alarm disarm."},
}

// FindMembersMachine is the fix for a member with no node that is seen to run.
var FindMembersMachine = []Step{
	{"Find the machine at the peer address of member {name}. It runs, so do not remove the member.", "talosctl -n {peer} etcd members"},
	{Say: "Give it a host name of its own and let it join Kubernetes, or have it leave etcd."},
}

var etcdProblems = []ProblemEntry{
	{
		Problem: EtcdQuorumLost,
		Title:   "etcd has lost quorum",
		Impact:  "Kubernetes can store nothing: no pod is scheduled or replaced. Running pods carry on.",
		Steps:   []Step{readEtcdStatus, readEtcdLog, {Say: "Check that the control-plane nodes reach each other on TCP port 2380."}},
		Causes: []CauseEntry{{
			Cause:   MembersDown,
			Meaning: "Half or more of the voting members are stopped or out of reach.",
			Steps: []Step{
				{Say: "Bring back enough of the members in the evidence to make a majority. Quorum then returns by itself."},
				readEtcdService, readEtcdLog,
				{Say: "Reset no node and remove no member meanwhile. Only if they are gone for good, recover from a snapshot with talosctl bootstrap --recover-from."},
			},
		}},
	},
	{
		Problem: EtcdAlarm,
		Title:   "etcd has raised an alarm",
		Impact:  "etcd refuses writes, so nothing in the cluster can change, although its health check may pass.",
		Steps:   []Step{{"List the alarms.", "talosctl -n {address} etcd alarm list"}},
		Causes: []CauseEntry{
			{
				Cause:   EtcdNoSpace,
				Meaning: "The database outgrew its quota. The alarm stays until it is disarmed, even once there is room.",
				Steps: []Step{
					readEtcdStatus, defragment, raiseQuota,
					{"Disarm the alarm. It returns if any member is still over its quota.", "talosctl -n {address} etcd alarm disarm"},
				},
			},
			{
				Cause:   EtcdCorrupt,
				Meaning: "A member's data differs from that of its peers.",
				Steps: []Step{
					{"Take a snapshot from a sound member first.", "talosctl -n {peer} etcd snapshot etcd-before-repair.snapshot"},
					readEtcdLog,
					{Say: "Then remove the corrupt member and reset the EPHEMERAL partition of {node}, so that it joins afresh. Disarm the alarm last."},
				},
			},
		},
	},
	{
		Problem: EtcdMemberUnhealthy,
		Title:   "An etcd member is unhealthy",
		Impact:  "The cluster can afford one failure fewer, and the API server on that node cannot work.",
		Steps:   []Step{readEtcdService, readEtcdLog},
		Causes: []CauseEntry{
			serviceNotRunning, healthCheckFailing,
			{Cause: NodeDown, Meaning: nodeDown.Meaning, Steps: []Step{
				nodeDown.Steps[0],
				{"If it is gone for good, remove its member with talosctl etcd remove-member. This shows the ID.", "talosctl -n {peer} etcd members"},
			}},
			{Cause: NoLeader, Meaning: "The member sees no leader although others do: it is cut off from its peers.", Steps: []Step{
				readEtcdLog, {Say: "Check that {node} and the other control-plane nodes reach each other on TCP port 2380."},
			}},
			{Cause: NotBootstrapped, Meaning: "No control-plane node has ever run etcd: the cluster waits to be bootstrapped.", Steps: []Step{
				readEtcdService,
				{Say: "On a new cluster, run talosctl bootstrap once, on one node. On one that has lost its data, add --recover-from with a snapshot."},
			}},
		},
	},
	{
		Problem: EtcdMemberWithoutNode,
		Title:   "An etcd member belongs to no node",
		Impact:  "It counts towards quorum and never votes, so the cluster survives fewer failures than it seems to.",
		Steps: []Step{
			{"Compare the members with your control-plane machines.", "talosctl -n {peer} etcd members"},
			{Say: "If the machine of this member is gone for good, remove the member: talosctl -n {peer} etcd remove-member {name}"},
		},
		Causes: []CauseEntry{{
			Cause:   NodeReplaced,
			Meaning: "A node of this name is here, but it is not this member: it was replaced or wiped without leaving etcd.",
			Steps:   []Step{{"Remove the member that the earlier {node} left behind.", "talosctl -n {peer} etcd remove-member {name}"}},
		}},
	},
	{
		Problem: EtcdNodeWithoutMember,
		Title:   "A control-plane node is not in etcd",
		Impact:  "It adds no redundancy and runs no API server.",
		Steps: []Step{
			readEtcdService,
			{"A learner or a dead member in this list keeps new ones from joining.", "talosctl -n {peer} etcd members"},
		},
	},
	{
		Problem: EtcdMembersDiffer,
		Title:   "Nodes disagree about etcd's members",
		Impact:  "If it lasts, there are two etcd clusters, and each API server sees a different Kubernetes.",
		Steps: []Step{
			{"Compare the lists.", "talosctl -n {address} etcd members"}, {Run: "talosctl -n {peer} etcd members"},
			{Say: "A node that lists only itself was bootstrapped apart. Take a snapshot of each side, then reset the EPHEMERAL partition of the wrong one."},
		},
	},
	{
		Problem: EtcdLearner,
		Title:   "An etcd member is still a learner",
		Impact:  "It has no vote, and no further member can join until it is promoted. That normally takes under a minute.",
		Steps: []Step{
			readEtcdStatus, readEtcdLog,
			{Say: "A raft index that stands still means that the leader cannot reach {node} on TCP port 2380. Talos stops trying after ten minutes, so reboot the node once that is fixed."},
		},
	},
	{
		Problem: EtcdMemberLagging,
		Title:   "An etcd member is falling behind",
		Impact:  "Reads through that node are slow, and losing another member would stall writes.",
		Steps:   []Step{readEtcdStatus, readEtcdLog, {Say: "Check the disk latency of {node}, and its link to the leader."}},
	},
	{
		Problem: EtcdSpaceLow,
		Title:   "etcd is close to its quota",
		Impact:  "At the quota, etcd refuses every write in the cluster.",
		Steps:   []Step{readEtcdStatus},
		Causes: []CauseEntry{
			{Cause: Fragmented, Meaning: "Much of the file is free pages, which only a defragmentation gives back.", Steps: []Step{defragment}},
			{Cause: DataGrowth, Meaning: "The data itself nearly fills the quota, so defragmenting gains little.", Steps: []Step{countStoredObjects, raiseQuota}},
		},
	},
	{
		Problem: EtcdWritesFailing,
		Title:   "An API server's writes to etcd fail",
		Impact:  "Some changes are refused, and controllers can lose their leases.",
		Steps:   troubledEtcdWrites,
	},
	{
		Problem: EtcdSlow,
		Title:   "Writes to etcd are slow",
		Impact:  "Every change waits, and leaders can lose their leases. The API server's readiness checks do not notice.",
		Steps:   troubledEtcdWrites,
	},
}
