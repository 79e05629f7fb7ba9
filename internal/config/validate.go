package config

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	defaultNamespace = "kube-system"

	patternSyntax = "a name, or a pattern with *, ? and [...]"
	countSyntax   = "a whole number, 1 or more"
)

// validate returns the first error, and fills in the defaults of list items.
func (c *Config) validate(p place, names Names) error {
	return cmp.Or(
		p.at("version").want(c.Version == Version, "1, the only version that this exporter reads"),
		c.Expect.validate(p.at("expect")),
		c.Ignore.validate(p.at("ignore"), names.Checks),
		c.Thresholds.validate(p.at("thresholds")),
		each(p.at("silences"), c.Silences, func(s *Silence, p place) error { return s.validate(p, names.Problems) }),
		c.Notify.validate(p.at("notify")),
	)
}

func (e *Expect) validate(p place) error {
	return cmp.Or(
		each(p.at("rbac"), e.RBAC, (*RBACObject).validate), distinct(p.at("rbac"), e.RBAC),
		each(p.at("static_pods"), e.StaticPods, (*StaticPod).validate), distinct(p.at("static_pods"), e.StaticPods),
		each(p.at("leases"), e.Leases, (*Lease).validate), distinct(p.at("leases"), e.Leases),
	)
}

func (o *RBACObject) validate(p place) error {
	clusterWide := strings.HasPrefix(o.Kind, "Cluster")
	return cmp.Or(
		oneOf(p.at("kind"), o.Kind, "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"),
		namespace(p.at("namespace"), o.Namespace),
		p.at("name").want(isPlain(o.Name) && !strings.ContainsAny(o.Name, "/%"), "the name of an RBAC object, with no / or %"),
		p.require("kind", "name"),
		p.refuse(clusterWide && o.Namespace != "", "a "+o.Kind+" has no namespace"),
		p.refuse(!clusterWide && o.Namespace == "", "namespace is missing, and a "+o.Kind+" needs one"),
	)
}

func (s *StaticPod) validate(p place) error {
	err := cmp.Or(
		namespace(p.at("namespace"), s.Namespace),
		objectName(p.at("name"), s.Name),
		oneOf(p.at("nodes"), string(s.Nodes), string(ControlPlanes), string(Workers), string(AllNodes)),
		p.require("name"),
	)
	s.Namespace, s.Nodes = cmp.Or(s.Namespace, defaultNamespace), cmp.Or(s.Nodes, ControlPlanes)
	return err
}

func (l *Lease) validate(p place) error {
	err := cmp.Or(namespace(p.at("namespace"), l.Namespace), objectName(p.at("name"), l.Name), p.require("name"))
	l.Namespace = cmp.Or(l.Namespace, defaultNamespace)
	return err
}

func (i *Ignore) validate(p place, checks []string) error {
	return cmp.Or(
		i.Nodes.validate(p.at("nodes")),
		i.Services.validate(p.at("services")),
		i.Controllers.validate(p.at("controllers")),
		i.Manifests.validate(p.at("manifests")),
		i.Diagnostics.validate(p.at("diagnostics")),
		i.StaticPods.validate(p.at("static_pods")),
		i.RBAC.validate(p.at("rbac")),
		i.Webhooks.validate(p.at("webhooks")),
		i.APIServices.validate(p.at("api_services")),
		i.Leases.validate(p.at("leases")),
		i.Checks.validate(p.at("checks")),
		each(p.at("checks"), i.Checks, func(pattern *string, p place) error {
			if slices.ContainsFunc(checks, Patterns{*pattern}.Match) {
				return nil
			}
			return p.refuse(true, fmt.Sprintf("%q matches no check; the checks are %s", *pattern, strings.Join(checks, ", ")))
		}),
	)
}

func (p Patterns) validate(list place) error {
	return each(list, p, func(pattern *string, item place) error { return item.want(isPattern(*pattern), patternSyntax) })
}

func (t *Thresholds) validate(p place) error {
	return cmp.Or(
		p.at("etcd_space_ratio").want(t.EtcdSpaceRatio > 0 && t.EtcdSpaceRatio <= 1, "a number above 0 and at most 1, such as 0.8"),
		p.at("etcd_raft_lag").want(t.EtcdRaftLag > 0, countSyntax),
		p.at("etcd_slow_write").want(t.EtcdSlowWrite > 0, DurationSyntax),
		p.at("controller_failing").want(t.ControllerFailing > 0, DurationSyntax),
		p.at("certificate_expiry").want(t.CertificateExpiry > 0, DurationSyntax),
		p.at("lease_transitions").want(t.LeaseTransitions > 0, countSyntax),
	)
}

func isPattern(text string) bool {
	_, err := path.Match(withoutSlashes(text), "")
	return err == nil && isPlain(text)
}

// isPlain refuses what would silently match nothing: stray spaces, and the
// invisible characters and curly quotes that come with pasted text.
func isPlain(text string) bool {
	return text != "" && text == strings.TrimSpace(text) && !strings.ContainsFunc(text, func(r rune) bool {
		return !unicode.IsPrint(r) || unicode.In(r, unicode.Pi, unicode.Pf)
	})
}

func oneOf(p place, text string, choices ...string) error {
	return p.want(slices.Contains(choices, text), "one of "+strings.Join(choices, ", "))
}

func namespace(p place, text string) error {
	return p.want(len(validation.IsDNS1123Label(text)) == 0, "a namespace: lower-case letters, digits and -")
}

func objectName(p place, text string) error {
	return p.want(len(validation.IsDNS1123Subdomain(text)) == 0, "a name: lower-case letters, digits, - and .")
}
