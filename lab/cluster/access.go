package cluster

import (
	"context"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
	"github.com/taloshealthexporter/talos-health-exporter/lab/controlplane"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

// ExporterRole names the ClusterRole, and its binding, that the exporter runs under.
const ExporterRole = "talos-health-exporter"

// admitExporter grants only what the exporter says it needs, and os:reader.
func (c *Cluster) admitExporter(ctx context.Context) (err error) {
	name := metav1.ObjectMeta{Name: ExporterRole}
	role := &rbacv1.ClusterRole{ObjectMeta: name, Rules: kube.Rules(state.KubeInputs)}
	if _, err := c.Client.RbacV1().ClusterRoles().Create(ctx, role, metav1.CreateOptions{}); err != nil {
		return err
	}
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: name,
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: ExporterRole},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: controlplane.Exporter.User}},
	}
	if _, err := c.Client.RbacV1().ClusterRoleBindings().Create(ctx, binding, metav1.CreateOptions{}); err != nil {
		return err
	}
	if c.Exporter.Kubeconfig, err = c.WriteKubeconfig("exporter", c.EndpointURL(), controlplane.Exporter); err != nil || c.Talos == nil {
		return err
	}
	c.Exporter.Talosconfig, err = c.WriteTalosconfig("exporter", standin.Credential{})
	return err
}

// WriteTalosconfig writes <name>.talosconfig and returns its path.
func (c *Cluster) WriteTalosconfig(name string, credential standin.Credential) (string, error) {
	content, err := c.Talos.Talosconfig(credential)
	if err != nil {
		return "", err
	}
	return c.Group.WriteFile(name+".talosconfig", content)
}
