package release

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/controlplane"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/scenario"
)

// incident is a fault, and what the rules make of it.
type incident struct {
	scenario.Scenario
	// alerts are the labels of each alert that fires, and mute the reason that is given for the whole cluster.
	alerts []string
	mute   string
}

// incidents ends with the fault whose log lines outlast its fix.
func incidents() []incident {
	noSpace := scenario.NoSpace
	noSpace.Inject = raiseAlarm
	noSpace.Want.Gauges = []exporter.Gauge{{Name: "etcd_member_alarm", Sum: 1}, {Name: "lease_renewed", Sum: 0}}
	return []incident{
		{noSpace, []string{`alertname="TalosEtcdAlarm", severity="critical", collector="etcd", alarm="NOSPACE"`}, "etcd_outage"},
		{scenario.Flannel, []string{`alertname="TalosSandboxFailing", severity="warning", collector="cni", node="w1"`}, ""},
		{scenario.LimitRange, []string{
			`alertname="TalosMirrorPodMissing", severity="warning", collector="mirror_pod", node="cp1", object_namespace="kube-system", static_pod="kube-apiserver"`,
		}, ""},
		{scenario.RBACDeleted, []string{`alertname="TalosRBACObjectMissing", severity="warning", collector="rbac", name="system:talos-nodes"`}, ""},
	}
}

// raiseAlarm has the real etcd refuse writes. Filling it would leave to chance which members raise the alarm.
func raiseAlarm(ctx context.Context, c *cluster.Cluster) error {
	member := c.Node("cp1").Etcd
	_, err := etcdserverpb.NewMaintenanceClient(member.Client.ActiveConnection()).Alarm(ctx, &etcdserverpb.AlarmRequest{
		Action: etcdserverpb.AlarmRequest_ACTIVATE, Alarm: etcdserverpb.AlarmType_NOSPACE, MemberID: member.ID(),
	})
	return err
}

// lab is one cluster, which all the incidents share.
type lab struct {
	*cluster.Cluster
	record
	// upgraded is a new binary that still has the released ClusterRole. It runs through every incident.
	upgraded *exporter.Exporter
	// goldenTimeout is cut once a golden differs, since the others then mostly do too.
	goldenTimeout time.Duration
}

func TestCoreIncidents(t *testing.T) {
	l := startLab(t)
	t.Run("healthy", func(t *testing.T) {
		l.observe(t, incident{Scenario: scenario.Scenario{Name: "healthy"}}, l.ExitCodes.Healthy)
		t.Run("routes", l.testRoutes)
		t.Run("configuration", l.testConfiguration)
		t.Run("unchecked", l.testUnchecked)
	})
	for _, i := range incidents() {
		t.Run(i.Name, func(t *testing.T) {
			l.do(t, i.Inject)
			l.observe(t, i, l.ExitCodes.Finding)
			l.do(t, i.Fix)
			await(t, l.upgraded, exporter.Want{})
			// Old events would show in the next incident's counters.
			must(t, l.Client.CoreV1().Events(cluster.ApplicationNamespace).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
		})
	}
}

func (l *lab) observe(t *testing.T, i incident, exitCode int) {
	// Nothing may be unchecked, and no collector may be blind or left out.
	want := i.Want
	for _, name := range l.Collectors {
		want = want.And(exporter.Want{Gauges: []exporter.Gauge{{Name: "collector_success", Labels: exporter.Labels{"collector": name}, Sum: 1}}})
	}
	await(t, l.upgraded, want)
	scrape, err := l.upgraded.Scrape(t.Context())
	must(t, err)

	if !t.Run("goldens", func(t *testing.T) {
		// A new exporter's output does not depend on which incidents came before.
		e := serve(t, l.Exporter)
		await(t, e, want)
		checkGoldens(t, i.Name, e, l.goldenTimeout)
	}) {
		l.goldenTimeout = 10 * time.Second
	}
	t.Run("check", func(t *testing.T) { l.testCheck(t, exitCode) })
	t.Run("released rules", func(t *testing.T) { testRules(t, released+"rules", scrape, i) })
	t.Run("current rules", func(t *testing.T) { testRules(t, repository+"alerts/rules", scrape, i) })
}

func startLab(t *testing.T) *lab {
	c, err := cluster.Start(t.Context(), cluster.TalosShape)
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	c.Exporter = c.Exporter.WithoutCounters()

	var role rbacv1.ClusterRole
	must(t, yaml.UnmarshalStrict([]byte(read(t, released+"clusterrole.yaml")), &role))
	role.Name = "released"
	_, err = c.Client.RbacV1().ClusterRoles().Create(t.Context(), &role, metav1.CreateOptions{})
	must(t, err)
	_, err = c.Client.RbacV1().ClusterRoleBindings().Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: role.ObjectMeta,
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: role.Name}},
	}, metav1.CreateOptions{})
	must(t, err)
	options := c.Exporter
	options.Kubeconfig, err = c.WriteKubeconfig(role.Name, c.EndpointURL(), controlplane.Identity{User: role.Name})
	must(t, err)
	return &lab{Cluster: c, record: readRecord(t), upgraded: serve(t, options), goldenTimeout: time.Minute}
}

func (l *lab) do(t *testing.T, action scenario.Action) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	must(t, action(ctx, l.Cluster))
}

func serve(t *testing.T, options exporter.Options) *exporter.Exporter {
	t.Helper()
	e, err := exporter.Start(t.Context(), options)
	must(t, err)
	t.Cleanup(func() { must(t, e.Close()) })
	return e
}

func await(t *testing.T, e *exporter.Exporter, want exporter.Want) {
	t.Helper()
	_, err := e.Wait(t.Context(), want)
	must(t, err)
}

func write(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// absolute is for programs that run in a folder of their own.
func absolute(t *testing.T, path string) string {
	t.Helper()
	path, err := filepath.Abs(path)
	must(t, err)
	return path
}
