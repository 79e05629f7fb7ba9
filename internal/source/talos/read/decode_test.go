package read

import (
	"errors"
	"slices"
	"testing"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"go.yaml.in/yaml/v4"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWhichVersionsDenyEtcdStatusByDesign(t *testing.T) {
	for tag, want := range map[string]error{
		"v1.6.8": state.ErrUnavailable, "v1.9.5": state.ErrUnavailable, "v1.10.0": state.ErrUnavailable, "v1.10.0-beta.1": state.ErrUnavailable,
		"v1.9.6": state.ErrDenied, "v1.10.1": state.ErrDenied, "v1.14.0-rc.1": state.ErrDenied, "": state.ErrDenied,
	} {
		if got := deniedByDesign(state.ErrDenied, state.Version{Tag: tag}); !errors.Is(got, want) {
			t.Errorf("%s: got %v, want %v", tag, got, want)
		}
	}
}

func TestQuotaInEveryForm(t *testing.T) {
	for text, want := range map[string]int64{
		`q: "8589934592"`: 8 << 30, `q: {values: ["1", "4096"]}`: 4096, `q: [7]`: 7,
		`other: 1`: defaultQuota, `q: "0"`: defaultQuota, `q: {values: []}`: defaultQuota, `q: "-1"`: 0,
	} {
		var arguments map[string]yaml.Node
		must(t, yaml.Unmarshal([]byte(text), &arguments))
		if got := quotaOf(arguments["q"]); got != want {
			t.Errorf("%s: got %d, want %d", text, got, want)
		}
	}
}

func TestOnlyTalossOwnEtcdGivesTheQuota(t *testing.T) {
	const own = "/usr/local/bin/etcd --key-file=/system/secrets/etcd/server.key"
	others := []*machine.ProcessInfo{
		{},
		{Args: "/usr/local/bin/etcd --quota-backend-bytes=1"},
		{Args: "/usr/local/bin/kube-apiserver --etcd-cafile=/system/secrets/etcd/ca.crt"},
	}
	for args, want := range map[string]int64{own: defaultQuota, own + " --quota-backend-bytes=4096": 4096, "/bin/sh": 0} {
		if got, runs := runningQuota(append(others, &machine.ProcessInfo{Args: args})); got != want || runs != (want != 0) {
			t.Errorf("%s: got %d, %t", args, got, runs)
		}
	}
}

func TestShowableID(t *testing.T) {
	for id, want := range map[string]string{
		"05-flannel": "05-flannel",
		"99-https://u:secret@example.invalid/secret/a.yaml?t=secret#secret": "99-example.invalid/a.yaml",
		"05-git::https://example.invalid/secret//cni.yaml?ref=secret":       "05-example.invalid/cni.yaml",
		"https://my-host.invalid":                "my-host.invalid",
		"99-https://u:sec ret@example.invalid/a": "99-url",
	} {
		if got := showableID(id); got != want {
			t.Errorf("%s: got %q, want %q", id, got, want)
		}
	}
}

func TestOnlyRBACIsKeptOfAManifest(t *testing.T) {
	const spec = `- apiVersion: v1
  data:
    nested: |
        - apiVersion: rbac.authorization.k8s.io/v1
          kind: ClusterRole
          metadata: {name: quoted}
  kind: ConfigMap
  metadata: {name: text}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata: {name: wide, namespace: ignored}
  rules:
    - {verbs: [get], resources: [pods]}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata: {name: narrow}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata: {name: malformed}
  rules: 7
- apiVersion: talos.dev/v1alpha1
  kind: ServiceAccount
  metadata: {name: talos, namespace: kube-system}
- apiVersion: v1
  kind: ServiceAccount
  metadata: {name: elsewhere, namespace: shop}
- apiVersion: v1
  kind: ServiceAccount
  metadata: {name: agent, namespace: kube-system}
`
	var got []state.RBACKey
	for _, object := range rbacObjectsOf(spec) {
		got = append(got, object.RBACKey)
	}
	want := []state.RBACKey{
		{Kind: "ClusterRole", Name: "wide"},
		{Kind: "Role", Namespace: "default", Name: "narrow"},
		{Kind: "ServiceAccount", Namespace: "kube-system", Name: "agent"},
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAManifestKeepsWhatAggregatesRoles(t *testing.T) {
	objects := rbacObjectsOf(`- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata: {name: operator, labels: {tier: admin}}
  aggregationRule: {clusterRoleSelectors: [{matchLabels: {part-of: operator}}]}
`)
	if len(objects) != 1 || objects[0].Labels["tier"] != "admin" || objects[0].Aggregation == nil {
		t.Errorf("got %+v", objects)
	}
}

func TestAStaticPodThatDoesNotDecodeKeepsItsName(t *testing.T) {
	pod, err := staticPodOf(Resource{Spec: "metadata: {name: cache}\nspec: {containers: 3}\n"})
	if err != nil || pod.Namespace != "default" || pod.Name != "cache" || pod.Pod == nil {
		t.Errorf("got %+v, %v", pod, err)
	}
}

func TestOnlyTheVIPOperatorsAddressIsAVIP(t *testing.T) {
	for id, want := range map[string]string{"vip/eth0/eth0/127.0.0.9/32": "127.0.0.9/32", "dhcp4/eth0/eth0/127.0.0.9/32": ""} {
		got, err := vipOf(Resource{ID: id, Spec: "address: 127.0.0.9/32\nlayer: operator\n"})
		if got != want || err != nil {
			t.Errorf("%s: got %q, %v", id, got, err)
		}
	}
}
