package read

import (
	"cmp"
	"net/url"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/taloshealthexporter/talos-health-exporter/internal/admission"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var (
	manifestsKey      = Key{"controlplane", "Manifests.kubernetes.talos.dev", ""}
	manifestStatusKey = Key{"controlplane", "ManifestStatuses.kubernetes.talos.dev", "manifests"}
	manifestConfigKey = Key{"controlplane", "BootstrapManifestsConfigs.kubernetes.talos.dev", "manifests"}
	admissionKey      = Key{"controlplane", "AdmissionControlConfigs.kubernetes.talos.dev", "admission-control"}
)

var bootstrap = &Reader{
	Input: state.Manifests,
	Fill:  Into(func(n *state.TalosNode) *state.View[*state.Bootstrap] { return &n.Bootstrap }, readBootstrap),
	On:    isControlPlane,
	Repeat: func(n *state.TalosNode) bool {
		return hasUnapplied(n) || slices.ContainsFunc(n.Controllers.Data, isApplyFailure)
	},
	Watch: []Key{manifestsKey, manifestStatusKey},
}

func readBootstrap(j *Job) (*state.Bootstrap, error) {
	var (
		errs      [4]error
		manifests []state.Manifest
		plugins   admissionConfig
		status    struct {
			Applied []string `yaml:"manifestsApplied"`
		}
		config struct {
			CNI string `yaml:"cniName"`
		}
	)
	Together(
		func() { _, errs[0] = Get(j, manifestStatusKey, &status) },
		func() { _, errs[1] = Get(j, manifestConfigKey, &config) },
		func() { _, errs[2] = Get(j, admissionKey, &plugins) },
		func() { manifests, errs[3] = List(j, manifestsKey, manifestOf) },
	)
	if err := cmp.Or(errs[3], optional(errs[0]), optional(errs[1]), optional(errs[2])); err != nil {
		return nil, err
	}
	for i, manifest := range manifests {
		manifests[i].Applied = slices.Contains(status.Applied, manifest.ID)
		manifests[i].ID = showableID(manifest.ID)
	}
	return &state.Bootstrap{Manifests: manifests, PodSecurity: plugins.podSecurity(), NoCNI: config.CNI == "none"}, nil
}

// manifestOf leaves the id as Talos has it, which is not yet safe to show.
func manifestOf(resource Resource) (state.Manifest, error) {
	id := resource.ID
	manifest := state.Manifest{
		ID:      id,
		Extra:   resource.Owner == "k8s.ExtraManifestController" || strings.HasPrefix(id, "99-") || strings.Contains(id, "://"),
		Created: resource.Created,
		Objects: rbacObjectsOf(resource.Spec),
	}
	if manifest.Extra {
		manifest.Contents = contentsOf(resource.Spec)
	}
	return manifest, nil
}

// contentsOf goes by the indentation that Talos gives a spec, since parsing one
// can take long.
func contentsOf(spec string) (contents []state.ObjectName) {
	value := func(text, key string) string {
		_, rest, _ := strings.Cut(text, key)
		line, _, _ := strings.Cut(rest, "\n")
		return strings.Clone(redact.Name(strings.Trim(line, `"'`)))
	}
	for item := range strings.SplitSeq("\n"+spec, "\n- ") {
		if _, metadata, found := strings.Cut(item, "\n  metadata:\n"); found {
			indent := metadata[:len(metadata)-len(strings.TrimLeft(metadata, " "))]
			contents = append(contents, state.ObjectName{Kind: value(item, "\n  kind: "), Name: value("\n"+metadata, "\n"+indent+"name: ")})
		}
	}
	return contents
}

// showableID cuts a URL down to its host and file name: a token can be in its
// user, path or query.
func showableID(id string) string {
	if !strings.Contains(id, "://") {
		return redact.Name(id)
	}
	priority, link, _ := strings.Cut(id, "-")
	if strings.Trim(priority, "0123456789") != "" {
		priority, link = "", id
	} else {
		priority += "-"
	}
	// go-getter's forms start with a protocol, as in git::https://.
	if protocol, rest, found := strings.Cut(link, "::"); found && !strings.Contains(protocol, "/") {
		link = rest
	}
	parsed, err := url.Parse(link)
	if err != nil {
		return priority + "url"
	}
	return redact.Name(priority + path.Join(parsed.Host, path.Base("/"+parsed.Path)))
}

// rbacObjectsOf takes a manifest's spec, a YAML list, apart at its items, and
// parses only those that may be wanted: a CNI's manifest can be megabytes of CRDs.
func rbacObjectsOf(spec string) []*state.RBACObject {
	var objects []*state.RBACObject
	for item := range strings.SplitSeq("\n"+spec, "\n- ") {
		if !strings.Contains(item, rbacv1.GroupName+"/") && !strings.Contains(item, "kind: "+rbacv1.ServiceAccountKind) {
			continue
		}
		if object := rbacObjectOf("  " + item); object != nil {
			objects = append(objects, object)
		}
	}
	return objects
}

func rbacObjectOf(item string) *state.RBACObject {
	var fields struct {
		metav1.TypeMeta
		Metadata struct {
			Namespace, Name string
			Labels          map[string]string
		}
		AggregationRule *rbacv1.AggregationRule
		Rules           []rbacv1.PolicyRule
		RoleRef         rbacv1.RoleRef
		Subjects        []rbacv1.Subject
	}
	// The API server refuses what does not decode, which shows as a manifest
	// that is not applied.
	if kubeyaml.Unmarshal([]byte(item), &fields) != nil || fields.Metadata.Name == "" {
		return nil
	}
	key := state.RBACKey{Kind: fields.Kind, Namespace: fields.Metadata.Namespace, Name: fields.Metadata.Name}
	isRBAC := strings.HasPrefix(fields.APIVersion, rbacv1.GroupName+"/")
	switch {
	case isRBAC && (key.Kind == "ClusterRole" || key.Kind == "ClusterRoleBinding"):
		key.Namespace = ""
	case isRBAC && (key.Kind == "Role" || key.Kind == "RoleBinding"):
		key.Namespace = cmp.Or(key.Namespace, metav1.NamespaceDefault)
	case fields.APIVersion == "v1" && key.Kind == rbacv1.ServiceAccountKind && key.Namespace == metav1.NamespaceSystem:
	default:
		return nil
	}
	return &state.RBACObject{
		RBACKey: key, Rules: fields.Rules, RoleRef: fields.RoleRef, Subjects: fields.Subjects,
		Labels: fields.Metadata.Labels, Aggregation: fields.AggregationRule,
	}
}

type admissionConfig struct {
	Plugins []struct {
		Name          string    `yaml:"name"`
		Configuration yaml.Node `yaml:"configuration"`
	} `yaml:"config"`
}

func (c admissionConfig) podSecurity() *admission.PodSecurityDefaults {
	for _, plugin := range c.Plugins {
		var config struct {
			Defaults   map[string]string   `yaml:"defaults"`
			Exemptions map[string][]string `yaml:"exemptions"`
		}
		if plugin.Name == "PodSecurity" && plugin.Configuration.Decode(&config) == nil {
			return &admission.PodSecurityDefaults{
				Enforce:              config.Defaults["enforce"],
				EnforceVersion:       config.Defaults["enforce-version"],
				ExemptNamespaces:     config.Exemptions["namespaces"],
				ExemptUsers:          config.Exemptions["usernames"],
				ExemptRuntimeClasses: config.Exemptions["runtimeClasses"],
			}
		}
	}
	return nil
}

func allApplied(b *state.Bootstrap) bool {
	return b != nil && !slices.ContainsFunc(b.Manifests, func(m state.Manifest) bool { return !m.Applied })
}

func hasUnapplied(n *state.TalosNode) bool {
	return n.Bootstrap.Fresh() && !allApplied(n.Bootstrap.Data)
}

func isApplyFailure(f state.ControllerFailure) bool {
	return f.Controller == cause.ManifestApplyController
}
