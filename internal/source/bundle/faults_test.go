package bundle_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	overTheLimit = `Pod "kube-apiserver-cp2" is invalid: spec.containers[0].resources.requests: Invalid value: "512Mi": must be less than or equal to memory limit of 128Mi`
	noSubnet     = `rpc error: code = Unknown desc = failed to setup network for sandbox "0f": plugin type="flannel" failed (add): open /run/flannel/subnet.env: no such file or directory`
	objects      = "kubernetesResources"
)

func refuseMirror(at time.Duration) func(*cluster) {
	return func(c *cluster) {
		c.get("cp2").logKubelet(ago(at), "Failed creating a mirror pod", "kube-system", "kube-apiserver-cp2", overTheLimit)
	}
}

func fillEtcd(at time.Duration) func(*cluster) {
	return func(c *cluster) {
		for _, m := range c.machines[:3] {
			m.logEtcd(ago(at), "failed to apply request", `"error":"etcdserver: no space"`)
		}
	}
}

func missPeer(m, peer *machine, err string) {
	m.logEtcd(ago(3*time.Second), "prober detected unhealthy status", fmt.Sprintf(`"remote-peer-id":"%x","error":"dial tcp %s:2380: %s"`, peer.name, peer.address, err))
}

func powerOffCP3(c *cluster) {
	c.get("cp3").node.Status.Conditions[0].Status = corev1.ConditionUnknown
	missPeer(c.get("cp1"), c.get("cp3"), "connect: no route to host")
}

func crashScheduler(c *cluster) {
	m := c.get("cp3")
	crash(m.pods["kube-scheduler"])
	delete(m.logs, "kubernetes-logs/kube-system/kube-scheduler-cp3.log")
	m.logs["kubernetes-logs/kube-system/kube-scheduler-cp3-exited.log"] = strings.Repeat(containerLine(ago(time.Minute), "  --help   help for it"), 200) +
		containerLine(ago(time.Minute), "Error: unknown flag: --turbo")
}

func failSandboxes(from, to time.Duration) func(*cluster) {
	return func(c *cluster) {
		for at := from; at >= to; at -= 15 * time.Second {
			c.get("w1").logKubelet(ago(at), "Failed to create sandbox for pod", "shop", "cart-0", noSubnet)
		}
	}
}

func failController(name, err string, until time.Duration) func(*cluster) {
	return func(c *cluster) {
		for at := 10 * time.Minute; at >= until; at -= 30 * time.Second {
			c.get("cp1").logs["controller-runtime.log"] += fmt.Sprintf(`%s ERROR controller failed {"component": "controller-runtime", "controller": %q, "error": %q}`+"\n",
				ago(at).Format("2006-01-02T15:04:05.000Z"), name, err)
		}
	}
}

// addStaticPod gives w1 one in the default namespace, and has the kubelet reject its list at these times.
func addStaticPod(added time.Duration, rejected ...time.Duration) func(*cluster) {
	return func(c *cluster) {
		logs := c.get("w1").logs
		logs["resources/staticpods.kubernetes.talos.dev.yaml"] = "metadata:\n    namespace: k8s\n    id: default-web\n    updated: " + ago(added).Format(time.RFC3339) +
			"\nspec:\n    metadata: {name: web}\n    spec: {containers: [{name: web}]}\n"
		for _, at := range rejected {
			logs["service-logs/kubelet.log"] += fmt.Sprintf(`{"ts":%d.5,"msg":"Failed to read pods from URL","err":"invalid pod: [spec.containers[0].image: Required value]"}`+"\n", ago(at).UnixMilli())
		}
	}
}

const schedulerCrash = "static_pod_not_running bad_flag cp3 kube-scheduler"

func TestFaults(t *testing.T) {
	for name, test := range map[string]struct {
		change  func(*cluster)
		without []string
		want    []string
	}{
		"none":                     {},
		"none, as a reader":        {without: []string{objects}},
		"none, of one worker":      {without: []string{"2.1/", "2.2/", "2.3/"}},
		"none, of a worker alone":  {without: []string{"2.1/", "2.2/", "2.3/", objects}},
		"none, with no resources":  {without: []string{"/resources/"}},
		"none, with only objects":  {without: []string{"192."}},
		"a crashing control plane": {change: crashScheduler, want: []string{schedulerCrash}},
		"a refused mirror pod": {
			change: func(c *cluster) { refuseMirror(time.Minute)(c); c.get("cp2").noMirror = "kube-apiserver" },
			want:   []string{"mirror_pod_missing limit_range cp2 kube-apiserver"},
		},
		"a refused mirror pod, as a reader":   {change: refuseMirror(time.Minute), without: []string{objects}, want: []string{"mirror_pod_missing limit_range cp2 kube-apiserver"}},
		"a mirror pod that is back":           {change: refuseMirror(time.Minute)},
		"a refusal that stopped, as a reader": {change: refuseMirror(2 * time.Minute), without: []string{objects}},
		"a full etcd":                         {change: fillEtcd(2 * time.Second), want: []string{"etcd_alarm etcd_no_space etcd"}},
		"an etcd that was full":               {change: fillEtcd(time.Minute)},

		"a static pod outside kube-system":    {change: addStaticPod(time.Hour)},
		"one that is invalid":                 {change: addStaticPod(time.Hour, time.Hour-10*time.Second), want: []string{"static_pod_not_running static_pod_invalid w1 web"}},
		"one that was invalid, and was fixed": {change: addStaticPod(time.Minute, time.Hour)},
		"one beside another that was removed": {change: addStaticPod(time.Hour, 10*time.Minute)},

		"a service that has failed": {
			change: func(c *cluster) {
				c.get("w1").setService("kubelet", "Failed", "Fail", "[Failed]: Failed to run pre stage: 1 error(s) occurred:",
					`failed to pull image "registry.example/kubelet:v9": registry.example/kubelet:v9: not found (40s ago)`, "[Preparing]: Running pre state (2m50s ago)")
			},
			want: []string{"service_unhealthy image_not_found w1 kubelet"},
		},
		"a service that waits for its image, as a reader": {
			change: func(c *cluster) {
				w1 := c.get("w1")
				w1.unmet = "nodeReady"
				w1.setService("kubelet", "Preparing", "?", "[Preparing]: Running pre state (50s ago)")
				w1.logs["service-logs/machined.log"] = ago(49*time.Second).Format("2006/01/02 15:04:05.000000 [talos] 2006/01/02 15:04:05") +
					` retrying error: failed to pull image "registry.example/kubelet:v9": registry.example/kubelet:v9: not found` + "\n"
			},
			without: []string{objects}, want: []string{"service_unhealthy image_not_found w1 kubelet", "> machine_not_ready unknown w1 nodeReady"},
		},
		"a filesystem that has shut down": {
			change: func(c *cluster) {
				c.get("w1").logs["dmesg.log"] = "kern:   alert: [" + ago(time.Minute).Format(time.RFC3339Nano) + "]: XFS (sda4): Filesystem has been shut down due to log error (0x2).\n" +
					strings.Repeat("kern:    info: ["+taken.Format(time.RFC3339Nano)+"]: cni0: port 1 entered forwarding state\n", 1000)
			},
			want: []string{"filesystem_damaged filesystem_shut_down w1 sda4"},
		},
		"a volume that is nearly full": {change: func(c *cluster) { c.get("w1").used = 97 }, want: []string{"volume_full no_space w1 EPHEMERAL"}},
		"a controller that keeps failing": {
			change: failController("k8s.NodeApplyController", `nodes "cp1" is forbidden: is not allowed to modify labels: team`, 0),
			want:   []string{"controller_failing forbidden cp1 k8s.NodeApplyController"},
		},
		"a controller that has stopped failing": {change: failController("k8s.NodeApplyController", `nodes "cp1" is forbidden`, 3*time.Minute)},
		"a bad manifest that was taken out": {
			change: failController("k8s.ManifestApplyController", `error creating mapping for object a.example/v1/Thing/one: no matches for kind "Thing" in version "a.example/v1"`, 0),
		},
		"a node that is off": {
			change: powerOffCP3, without: []string{"2.3/"}, want: []string{"apid_down node_down cp3 apid", "> etcd_member_unhealthy node_down cp3 0000000000637033"},
		},
		"a node that is off, as a reader": {change: powerOffCP3, without: []string{"2.3/", objects}, want: []string{"apid_down unknown 192.0.2.3 apid"}},
		"a silent node that nobody has called": {
			change:  func(c *cluster) { c.get("w1").node.Status.Conditions[0].Status = corev1.ConditionUnknown },
			without: []string{"2.4/"}, want: []string{"node_not_ready kubelet_silent w1 kubelet"},
		},
		"a Ready node that was left out": {change: func(c *cluster) { missPeer(c.get("cp1"), c.get("cp3"), "i/o timeout") }, without: []string{"2.3/"}},
		"a node that dies midway": {
			without: []string{"2.3/service-logs", "2.3/kubernetes-logs", "2.3/resources/m", "2.3/resources/n", "2.3/resources/r", "2.3/resources/s"},
			want:    []string{"apid_down stopped_answering cp3 apid"},
		},
		"quorum lost": {
			change: func(c *cluster) {
				cp1 := c.get("cp1")
				cp1.setService("etcd", "Running", "Fail", "[Running]: Health check failed: context deadline exceeded (20s ago)")
				missPeer(cp1, c.get("cp2"), "i/o timeout")
				powerOffCP3(c)
				crash(cp1.pods["kube-scheduler"])
				cp1.logs["kubernetes-logs/kube-system/kube-scheduler-cp1-exited.log"] =
					containerLine(ago(time.Minute), `E0309 11:59:00.000000       1 leaderelection.go:441] Failed to update lock optimistically: etcdserver: request timed out, falling back to slow path`) +
						containerLine(ago(time.Minute), `E0309 11:59:00.000000       1 server.go:337] "Leaderelection lost"`)
			},
			without: []string{objects, "2.2/", "2.3/"},
			want:    []string{"etcd_quorum_lost members_down etcd", "> static_pod_not_running etcd_unreachable cp1 kube-scheduler", "apid_down unknown 192.0.2.2 apid", "apid_down unknown 192.0.2.3 apid"},
		},
		"one member down, and the others left out": {
			change: func(c *cluster) {
				c.get("cp1").setService("etcd", "Finished", "?", "[Finished]: Service finished successfully (5m0s ago)")
				c.get("cp1").logEtcd(ago(5*time.Minute), "stopped", `"local-member-id":"a1"`)

			},
			without: []string{objects, "2.2/", "2.3/"}, want: []string{"etcd_member_unhealthy not_running cp1 00000000000000a1"},
		},
		"a workload with no sandbox":       {change: failSandboxes(10*time.Minute, 0), want: []string{"sandbox_failing flannel_subnet_env_missing w1"}},
		"a workload that has one at last":  {change: failSandboxes(10*time.Minute, 45*time.Second)},
		"a workload that failed only once": {change: failSandboxes(0, 0)},
		"a CNI agent that crashes": {
			change: func(c *cluster) {
				c.extraPods = append(c.extraPods, agentPod("flannel", "cp1"), crash(agentPod("flannel", "w1")))
			},
			want: []string{"cni_agent_down crash_loop w1 flannel"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(3, 1)
			if test.change != nil {
				test.change(c)
			}
			o := judge(t, saved(t, "support.zip", c.bundle().without(test.without...).zip()))
			o.want(t, test.want...)
			if len(o.damage)+len(o.texts) > 0 {
				t.Errorf("damage: %v; read as text: %v", o.damage, o.texts)
			}
		})
	}
}

func TestWhatIsMissingIsListed(t *testing.T) {
	o := judge(t, saved(t, "support.zip", newCluster(3, 1).bundle().without("2.4/").zip()))
	if !o.skips("w1", "no folder") || !o.skips("cp1", "etcd status") || !o.skips("", "(rbac)") || !o.Time.Equal(taken) {
		t.Errorf("as of %s: %+v", o.Time, o.Unchecked)
	}
}

func TestOneWrongClockDoesNotMoveTheTime(t *testing.T) {
	fs := newCluster(3, 1).bundle().without("2.4/service-logs/machined.log")
	fs = append(fs, file{"192.0.2.4/service-logs/machined.log", "2099/01/01 00:00:00.000000 machined OK\n"})
	if o := judge(t, saved(t, "support.zip", fs.zip())); !o.Time.Equal(taken) {
		t.Errorf("got %s", o.Time)
	}
}

func TestNoSecretIsShown(t *testing.T) {
	c := newCluster(3, 1)
	crashScheduler(c)
	c.get("w1").setService("kubelet", "Failed", "Fail", "[Failed]: bad token: "+joinSecret+" (1m0s ago)")
	fs := c.bundle()
	for i, f := range fs {
		// A parser quotes what it stumbles on.
		if strings.Contains(f.name, "2.1/resources/m") || strings.Contains(f.name, "systemPods") {
			fs[i].text = strings.Replace(f.text, "metadata:\n", "metadata: *"+privateKey+"\n", 1)
		}
	}
	o := judge(t, saved(t, "support.zip", fs.zip()))
	shown := fmt.Sprint(o.Findings, o.Unchecked, o.damage)
	if len(o.damage) < 2 || len(o.Findings) < 2 || strings.Contains(shown, joinSecret) || strings.Contains(shown, privateKey[:12]) {
		t.Error(shown)
	}
}

// TestRealBundles adds to the above where the bundles of real Talos are at hand.
func TestRealBundles(t *testing.T) {
	const dir = "../../../../shared/bundles/"
	if _, err := os.Stat(dir); err != nil {
		t.Log("there are none")
		return
	}
	for name, want := range map[string][]string{
		"healthy": nil, "healthy-reader": nil,
		"limitrange":          {"mirror_pod_missing limit_range cp2 kube-apiserver"},
		"scheduler-crash":     {schedulerCrash},
		"kubelet-image":       {"service_unhealthy image_not_found w1 kubelet"},
		"kubelet-image-later": {"service_unhealthy image_not_found w1 kubelet"},
		"node-died-midway":    {"apid_down stopped_answering cp3 apid"},
		"node-down":           {"apid_down node_down cp3 apid", "> etcd_member_unhealthy node_down cp3 310f7bacd901e837"},
		"etcd-nospace":        {"etcd_alarm etcd_no_space etcd"},
	} {
		t.Run(name, func(t *testing.T) { judge(t, dir+name+".zip").want(t, want...) })
	}
}
