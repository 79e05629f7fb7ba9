package main

import (
	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

const (
	mirrorNames  = "NAME is the mirror pod's name, which ends in its node's, such as `kube-apiserver-cp1`."
	sandboxNames = "NAMESPACE and NAME are those of a stuck pod."
	rbacNames    = "KIND, NAMESPACE and NAME are in the alert. For a kind with no namespace, any will do."
)

var podGuides = map[string]guide{
	"TalosMirrorPodMissing": {
		problems: []finding.Problem{"mirror_pod_missing", "mirror_pod_stale"},
		meaning:  "A kubelet shows each static pod to Kubernetes as a mirror pod. This one's mirror is absent or outdated, mostly because admission refuses it. A refusal leaves no Event, and Talos goes on calling the pod Ready.",
		names:    mirrorNames,
		fix:      "Lift the refusal, and the kubelet creates the mirror within 90 seconds. Restart nothing, and pause any upgrade: the same pod on the other nodes would be refused in its turn.",
		proof:    finding.Step{Say: "The mirror pod is listed, and is Running.", Run: "kubectl -n {namespace} get pod {name}"},
	},
	"TalosMirrorPodAtRisk": {
		problems: []finding.Problem{"mirror_pod_at_risk"},
		meaning:  "The mirror pod exists, but admission would refuse it today. Admission looks at a pod only when it is created, so a policy added since then shows no effect until the next upgrade or change of that pod.",
		names:    mirrorNames,
		fix:      "This can wait for working hours, but not past the next upgrade. Do not delete the mirror pod to try it out.",
		proof:    finding.Step{Say: "No finding says that a mirror pod would be refused.", Run: "talos-health-exporter check"},
	},
	"TalosMirrorPodOrphaned": {
		problems: []finding.Problem{"mirror_pod_orphaned"},
		meaning:  "Kubernetes has a mirror pod for a static pod that Talos no longer has on that node. The kubelet normally removes one within a minute or two.",
		names:    mirrorNames,
		fix:      "If the static pod was removed on purpose, delete the mirror. If it comes back, the kubelet still runs the pod from an older list.",
		proof:    finding.Step{Say: "The pod is not found.", Run: "kubectl -n {namespace} get pod {name}"},
	},
	"TalosStaticPodNotRunning": {
		problems: []finding.Problem{"static_pod_not_running"},
		meaning:  "A static pod is crashing, unready or was never started, on a node whose kubelet and etcd member work. For kube-apiserver, this alert stands in for TalosAPIServerUnhealthy.",
		names:    mirrorNames,
		fix:      "Undo the latest change to that component's arguments, volumes or image. Static pods are made from the machine configuration, or from /etc/kubernetes/manifests, so editing the mirror pod does nothing.",
		proof:    finding.Step{Say: "The pod is Ready, and its count of restarts has stopped rising.", Run: "kubectl -n {namespace} get pod {name}"},
	},
	"TalosSandboxesFailingOnMostNodes": {
		problems: []finding.Problem{"sandbox_failing"},
		meaning:  "More than half of the nodes have pods stuck without a sandbox, or no CNI configuration. Look for what they share: the CNI's DaemonSet, its RBAC and configuration, or kube-proxy.",
		diagnosis: []finding.Step{
			{Say: "See whether the CNI and kube-proxy have their pods.", Run: "kubectl get daemonsets -A"},
		},
		names: sandboxNames,
		fix:   "Roll back the latest change to the CNI. Pause rollouts, drains and reboots meanwhile: a running pod keeps its network, and its replacement gets none. That goes for Prometheus and Alertmanager too.",
		proof: finding.Step{Say: "No pod stays in ContainerCreating.", Run: "kubectl get pods -A -o wide --field-selector status.phase=Pending"},
	},
	"TalosSandboxFailing": {
		problems: []finding.Problem{"sandbox_failing"},
		meaning:  "Pods on this node have had no sandbox for over two minutes. They show as ContainerCreating or Init. If the node's CNI agent is down, the alert names its DaemonSet as the culprit and stands in for TalosCNIAgentDown.",
		names:    sandboxNames,
		fix:      "Cordon the node if the fix will take a while, so that new pods go elsewhere. Stuck pods start by themselves once the cause is gone.",
		proof:    finding.Step{Say: "No pod on the node stays in ContainerCreating.", Run: "kubectl get pods -A -o wide --field-selector status.phase=Pending,spec.nodeName={node}"},
	},
	"TalosCNINotInitialized": {
		meaning:   "The node's runtime has no CNI configuration, although the node has had time to pull its CNI agent. The finding is `sandbox_failing`, with the cause `cni_not_initialized`.",
		impact:    "The node is NotReady, and can run only pods on the host network.",
		diagnosis: collector.Catalogue.Find("sandbox_failing").StepsFor(cause.CNINotInitialized),
		fix:       "Install a CNI, or let its DaemonSet tolerate this node's taints. The runtime picks up the configuration without a restart.",
		proof:     finding.Step{Say: "The node is Ready.", Run: "kubectl get node {node}"},
	},
	"TalosCNIAgentDown": {
		problems: []finding.Problem{"cni_agent_down"},
		meaning:  "The flannel, Cilium or Calico agent on a Ready node is absent or not ready, and no pod there is stuck yet.",
		names:    "NAMESPACE, KIND and NAME are those of the agent's DaemonSet, and SELECTOR picks its pods, such as `k8s-app=flannel`.",
		fix:      "Fix what the agent's log names. Do not reboot the node first: that clears /run, and with it the state that still lets pods start.",
		proof:    finding.Step{Say: "The agent's pod on the node is Ready.", Run: "kubectl -n {namespace} get pods -l {selector} --field-selector spec.nodeName={node}"},
	},
	"TalosAddonNotReady": {
		problems: []finding.Problem{"addon_not_ready"},
		meaning:  "kube-proxy or CoreDNS has pods that are absent or not ready, for a reason other than a node that is down or a sandbox that fails.",
		names:    "NAMESPACE is `kube-system`. KIND and NAME are `daemonset kube-proxy` or `deployment coredns`, and SELECTOR is `k8s-app=kube-proxy` or `k8s-app=kube-dns`.",
		fix:      "Roll back the latest change to its image or configuration. CoreDNS that never turns ready mostly cannot reach the API server, so fix kube-proxy first.",
		proof:    finding.Step{Say: "All of its pods are Ready.", Run: "kubectl -n {namespace} get pods -l {selector}"},
	},
	"TalosRBACObjectMissing": {
		problems: []finding.Problem{"rbac_object_missing"},
		meaning:  "A role, binding or ServiceAccount that Talos, kubeadm or the CNI relies on does not exist, and nothing else grants the same. Objects of one name share an alert. Talos still lists their manifest as applied.",
		names:    rbacNames,
		fix:      "Apply the manifest that the finding holds. Then find what removed the object: a GitOps tool that prunes will remove it again.",
		proof:    finding.Step{Say: "The object is listed, and the component stops logging `forbidden`.", Run: "kubectl -n {namespace} get {kind} {name}"},
	},
	"TalosRBACObjectBroken": {
		problems: []finding.Problem{"rbac_rules_missing", "rbac_subject_missing", "rbac_role_ref_broken"},
		meaning:  "A role or binding that the cluster relies on exists, but has lost rules or a subject, or refers to a role that is not there.",
		diagnosis: []finding.Step{
			{Say: "See who changed it last.", Run: "kubectl -n {namespace} get {kind} {name} --show-managed-fields -o yaml"},
		},
		names: rbacNames,
		fix:   "Apply the fix that the finding holds. A binding cannot be pointed at another role, so such a binding has to be deleted and created again.",
		proof: finding.Step{Say: "No finding names the object.", Run: "talos-health-exporter check"},
	},
}
