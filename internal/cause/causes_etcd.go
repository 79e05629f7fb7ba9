package cause

import (
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// Why an etcd member is down.
const (
	EtcdMemberRemoved     finding.Cause = "etcd_member_removed"
	EtcdClusterIDMismatch finding.Cause = "etcd_cluster_id_mismatch"
	EtcdCorrupt           finding.Cause = "etcd_corrupt"
	EtcdDataLost          finding.Cause = "etcd_data_lost"
	EtcdVersionMismatch   finding.Cause = "etcd_version_mismatch"
	EtcdPeerTLS           finding.Cause = "etcd_peer_tls"
	EtcdPeerURLStale      finding.Cause = "etcd_peer_url_stale"
	EtcdJoinBlocked       finding.Cause = "etcd_join_blocked"
	EtcdStillLearner      finding.Cause = "etcd_learner"
	EtcdPeerUnreachable   finding.Cause = "etcd_peer_unreachable"
	EtcdDiskSlow          finding.Cause = "etcd_disk_slow"
	EtcdNoLeader          finding.Cause = "no_leader"
	EtcdSnapshotInvalid   finding.Cause = "etcd_snapshot_invalid"
	NotBootstrapped       finding.Cause = "not_bootstrapped"
)

var (
	listMembers = run("See the members as a sound control-plane node knows them.", "talosctl -n {peer} etcd members")

	rejoinEtcd = steps(
		listMembers,
		say("Go on only if the others have quorum. If {node} is listed, remove it with talosctl etcd remove-member."),
		finding.OwnPartition("ETCD"),
		say("Then wipe its data, and it joins afresh: talosctl -n {address} reset --graceful=false --reboot --system-labels-to-wipe=EPHEMERAL"),
		say("Wiping EPHEMERAL also loses all else under /var. With kubeadm, run kubeadm reset on the node and join it again."),
	)

	etcdNoSpace = finding.CauseEntry{
		Cause:   EtcdNoSpace,
		Meaning: "The etcd database has reached its quota, and takes no writes until the alarm is cleared.",
		Steps: steps(
			run("Compare the size of each member with the part in use.", "talosctl -n {address} etcd status"),
			say("Run talosctl etcd defrag on every member that is over the quota, one at a time. If little is unused, raise quota-backend-bytes."),
			say("Then run talosctl etcd alarm disarm, once. With kubeadm, the commands are etcdctl defrag and etcdctl alarm disarm."),
		),
		Patterns: []string{`database space exceeded`, `etcdserver: no space`, `alarm: ?nospace`, `exceeded backend quota`},
	}
)

const peerText = `(prober detected unhealthy status|failed to reach the peer url|peer became inactive|failed to get (version|cluster response))`

// damagedBoltText is from the database that both etcd and containerd use.
const damagedBoltText = `(freepages: failed to get all reachable|page expected to be: |invalid freelist page|page \d+ already freed|invalid page type)`

// etcdCauses are in words that only etcd uses, wherever they are quoted.
var etcdCauses = []finding.CauseEntry{
	{
		Cause:    EtcdMemberRemoved,
		Meaning:  "The member was removed from the cluster, as by a failed upgrade or reset, and etcd still starts on its old data.",
		Steps:    rejoinEtcd,
		Patterns: []string{`member has been permanently removed`, `data-dir used by this member must be removed`},
		// Nothing else makes etcd stop by itself with no error.
		Transient: []string{`containerd\(etcd\) exited without error`},
	},
	{
		Cause:   EtcdClusterIDMismatch,
		Meaning: "Two members belong to different etcd clusters: more than one node was bootstrapped, or one kept the data of an older cluster. Both sides log this.",
		Steps: steps(
			run("Compare the members that each side knows.", "talosctl -n {address} etcd members"), listMembers,
			finding.OwnPartition("ETCD"),
			say("Take a snapshot of each side. Then reset the EPHEMERAL partition of the node that stands apart, and do not bootstrap it again."),
		),
		Patterns: []string{`cluster id mismatch`},
	},
	{
		Cause:   EtcdDataLost,
		Meaning: "The cluster knows this member, but the node has lost its data: it was wiped without leaving etcd.",
		Steps:   rejoinEtcd,
		Patterns: []string{
			`member \S+ has already been bootstrapped`, `tocommit\(\d+\) is out of range`, `member already exists with the same peer urls`, `peer urls already exists`,
		},
	},
	{
		Cause:    EtcdSnapshotInvalid,
		Meaning:  "etcd cannot be recovered from this snapshot: it is cut short, or was copied from the data directory and has no checksum.",
		Steps:    steps(say("For a copy of the db file, add --recover-skip-hash-check to talosctl bootstrap. Otherwise use another snapshot.")),
		Patterns: []string{`snapshot missing hash`, `error (recovering from the|verifying) snapshot`, `sha256 checksum not found`},
	},
	{
		Cause:   EtcdCorrupt,
		Meaning: "The member's database or write-ahead log is damaged, or differs from that of its peers. A power cut or a failing disk does that.",
		Steps: append(steps(
			run("Take a snapshot from a sound member first.", "talosctl -n {peer} etcd snapshot etcd-before-repair.snapshot"),
			say("With no sound member, reset the node and recover from a backup with talosctl bootstrap --recover-from."),
		), rejoinEtcd...),
		Patterns: []string{
			`failed to recover v3 backend`, `failed to (read|open|repair) wal`, `(walpb|wal|snap): (crc mismatch|file not found|max entry size|slice bounds|snapshot not found)`,
			`found data inconsistency`, `etcdserver: corrupt cluster`, `alarm: ?corrupt`, `database file .*(does not match with snapshot|of the backend is missing)`,
			`failed to open database: (invalid|checksum|file size|version mismatch)`, damagedBoltText,
			`failed to nodetomember`, `failed to find database snapshot file`, `snap: snapshot file doesn't exist`, `etcdserver: wal: `,
			`mvcc: cannot unmarshal event`, `failed to unmarshal mvccpb`, `cannot use none as id`,
		},
	},
	{
		Cause:   EtcdVersionMismatch,
		Meaning: "This version of etcd cannot use the data, or join the cluster: it is older than they are, or skips a minor version.",
		Steps:   steps(say("Run the version of etcd that the cluster ran last, and move one minor version at a time. On Talos, pin it with cluster.etcd.image and reboot.")),
		Patterns: []string{
			`cluster cannot be downgraded`, `invalid downgrade; server version`, `incompatible with current running cluster`, `version "?3\.\d\S* is not supported`,
			`illegal v2store content`, `detected disallowed custom content in v2store`,
		},
	},
	etcdNoSpace,
	{
		Cause:   EtcdPeerTLS,
		Meaning: "Members refuse each other's certificates: one uses an address that its certificate lacks, has another CA, or has a wrong clock. Both sides log this.",
		Steps: steps(
			listMembers,
			run("Compare the address in the evidence with those that etcd is given on {node}.", "talosctl -n {address} get etcdspecs -o yaml"),
			say("Set cluster.etcd.advertisedSubnets to the network over which the control planes reach each other, and reboot them one by one."),
			say("For an unknown authority or an expired certificate, compare the secrets and the clocks of the nodes."),
		),
		Patterns: []string{
			`tls: "(?P<subject>[\da-f.:]+)" does not match any of dnsnames`, peerText + `.*x509: certificate is valid for .* not (?P<subject>[\da-f.:]*[\da-f])`,
			`(` + peerText + `|rejected connection on peer endpoint).*` + certificateText,
		},
		// Older versions do not name the endpoint. The API server comes over the loopback.
		Transient: []string{`^ rejected connection: remote error: tls: bad certificate \(remote-addr ([2-9]|1[^2]|12[^7]|\[[^:])`},
	},
	{
		Cause:   EtcdPeerURLStale,
		Meaning: "The peer addresses in the member list are not those that the nodes have or advertise now.",
		Steps: steps(
			listMembers, run("Compare them with the addresses of {node}.", "talosctl -n {address} get nodeaddresses"),
			say("With quorum, remove the stale member and let the node join again. Without it, give the nodes their old addresses back, or recover from a snapshot."),
		),
		Patterns: []string{`error validating peerurls`, `but missing from --initial-`, `couldn't find local name`, `to match --initial-cluster=`},
	},
	{
		Cause:   EtcdJoinBlocked,
		Meaning: "The cluster takes no new member while one of its members is down or still a learner.",
		Steps: steps(
			listMembers, say("Bring back the member that is down, or remove it with talosctl etcd remove-member. The new node then joins by itself."),
		),
		Transient:      []string{`etcdserver: unhealthy cluster`, `etcdserver: too many learner`, `not enough started members`},
		UsualAtStartup: true,
	},
	{
		Cause:   EtcdStillLearner,
		Meaning: "The member has joined as a learner, and has not been promoted. That takes under a minute if the leader can reach it.",
		Steps: steps(
			listMembers, say("See that the leader reaches {node} at its peer address on TCP port 2380. Talos stops trying after ten minutes, so reboot the node once that is fixed."),
		),
		Transient:      []string{`rpc not supported for learner`, `can only promote a learner member which`},
		UsualAtStartup: true,
	},
	{
		Cause:   NotBootstrapped,
		Meaning: "etcd waits to join a cluster, and finds none: no node was bootstrapped, or this one cannot reach those that run etcd.",
		Steps: steps(
			run("See whether another control-plane node runs etcd. If so, let {node} reach it on TCP ports 2379 and 2380.", "talosctl -n {peer} etcd members"),
			say("On a new cluster, run talosctl bootstrap once, on one node. On one that has lost its data, add --recover-from with a snapshot."),
		),
		Transient:      []string{`etcd is waiting to join the cluster`, `failed to build initial etcd cluster`},
		UsualAtStartup: true,
	},
	{
		Cause:   EtcdPeerUnreachable,
		Meaning: "The member cannot reach a peer: that node is down, has another address now, or a firewall is in the way.",
		Steps: steps(
			run("See whether a control-plane node still has the address in the evidence.", "talosctl -n {address} get members"),
			say("If so, bring that node back, or open TCP ports 2379 and 2380 to it. If the nodes have moved, give them their old addresses back, or recover from a snapshot."),
		),
		Patterns:  []string{`cannot fetch cluster info from peer urls`},
		Transient: []string{`dial tcp \[?(?P<subject>[\da-f.:]*[\da-f])\]?:2380: `, `prober detected unhealthy status`, `peer became inactive`, `error getting etcd member list.*` + transportText},
	},
	{
		Cause:   EtcdDiskSlow,
		Meaning: "The disk is too slow to sync etcd's log, so the member misses heartbeats and requests time out.",
		Steps: steps(
			run("See how long the syncs take.", "talosctl -n {address} logs etcd | grep 'slow fdatasync' | tail"),
			say("Put etcd on an SSD that no busy workload or other virtual machine shares."),
		),
		Transient: []string{`slow fdatasync`, `leader is overloaded likely from slow disk`},
	},
	{
		Cause:          EtcdNoLeader,
		Meaning:        "The member sees no leader: it is cut off from its peers, or most of them are down.",
		Steps:          steps(run("See which members answer.", "talosctl -n {address} etcd status"), say("Bring back a majority of the members, and see that they reach each other on TCP port 2380.")),
		Transient:      []string{`etcdserver: no leader`, `failed to publish local member to cluster`},
		UsualAtStartup: true,
	},
}

var etcdTable = slices.Concat(startCauses, etcdCauses, []finding.CauseEntry{
	withPatterns(badFlag, `failed to verify flags`, `--(election-timeout|heartbeat-interval)\S* (should|must|is too)`, `conflicting environment variable`),
}, serviceCauses, hostCauses, fileCauses, noise(
	`rejected connection( on (client|peer) endpoint)?: (eof|.*connection reset)`, `rejected connection on client endpoint`,
	`rejecting promote learner`, `validation on configuration change failed`, `failed to update storage version`,
	`apply request took too long`, `dropped internal raft message`,
	// These come as it stops.
	`setting up serving from embedded etcd failed`, `use of closed network connection`, `http: server closed`,
	`^ health check failed: context`, `going to restart forever: task `,
))
