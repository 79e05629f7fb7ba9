package kube

import (
	"cmp"
	"maps"
	"path"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// A resource is a collection in the API. All that are read here are at v1.
type resource struct {
	group, plural string
}

var (
	nodesResource               = resource{"", "nodes"}
	podsResource                = resource{"", "pods"}
	eventsResource              = resource{"", "events"}
	servicesResource            = resource{"", "services"}
	serviceAccountsResource     = resource{"", "serviceaccounts"}
	configMapsResource          = resource{"", "configmaps"}
	namespacesResource          = resource{"", "namespaces"}
	limitRangesResource         = resource{"", "limitranges"}
	resourceQuotasResource      = resource{"", "resourcequotas"}
	daemonSetsResource          = resource{"apps", "daemonsets"}
	deploymentsResource         = resource{"apps", "deployments"}
	clusterRolesResource        = resource{rbacv1.GroupName, "clusterroles"}
	clusterRoleBindingsResource = resource{rbacv1.GroupName, "clusterrolebindings"}
	rolesResource               = resource{rbacv1.GroupName, "roles"}
	roleBindingsResource        = resource{rbacv1.GroupName, "rolebindings"}
	priorityClassesResource     = resource{"scheduling.k8s.io", "priorityclasses"}
	celPoliciesResource         = resource{admissionGroup, "validatingadmissionpolicies"}
	celBindingsResource         = resource{admissionGroup, "validatingadmissionpolicybindings"}
	mutatingWebhooksResource    = resource{admissionGroup, "mutatingwebhookconfigurations"}
	validatingWebhooksResource  = resource{admissionGroup, "validatingwebhookconfigurations"}
	endpointSlicesResource      = resource{"discovery.k8s.io", "endpointslices"}
	apiServicesResource         = resource{"apiregistration.k8s.io", "apiservices"}
	leasesResource              = resource{"coordination.k8s.io", "leases"}
	csrsResource                = resource{"certificates.k8s.io", "certificatesigningrequests"}
)

const (
	admissionGroup   = "admissionregistration.k8s.io"
	kubeadmConfigMap = "kubeadm-config"
	// apiService names both the API's own Service and its EndpointSlice.
	apiService = "kubernetes"
)

func (r resource) path(namespace string) string {
	root := "/api/v1"
	if r.group != "" {
		root = path.Join("/apis", r.group, "v1")
	}
	if namespace != "" {
		root = path.Join(root, "namespaces", namespace)
	}
	return path.Join(root, r.plural)
}

// watched are the collections that each input lists and watches, other than
// those that it asks for by name.
var watched = map[state.Input][]resource{
	state.Nodes:         {nodesResource},
	state.MirrorPods:    {podsResource},
	state.StuckPods:     {podsResource},
	state.SandboxEvents: {eventsResource},
	state.Workloads:     {daemonSetsResource, deploymentsResource},
	state.AddonPods:     {podsResource},
	state.RBAC:          {clusterRolesResource, clusterRoleBindingsResource, rolesResource, roleBindingsResource, serviceAccountsResource},
	state.Policies:      {namespacesResource, limitRangesResource, resourceQuotasResource, priorityClassesResource, celPoliciesResource, celBindingsResource},
	state.Webhooks:      {mutatingWebhooksResource, validatingWebhooksResource, servicesResource, endpointSlicesResource},
	state.APIServices:   {apiServicesResource},
	state.Leases:        {leasesResource},
	state.ServingCSRs:   {csrsResource},
}

// dependencies are the other inputs that go into a view, directly or not.
var dependencies = map[state.Input][]state.Input{
	state.StuckPods:       {state.SandboxEvents, state.Nodes},
	state.SandboxEvents:   {state.Nodes},
	state.APIServers:      {state.Nodes, state.MirrorPods, state.Kubeadm},
	state.APIServerCounts: {state.Nodes},
}

func withDependencies(inputs []state.Input) map[state.Input]bool {
	all := map[state.Input]bool{}
	for _, input := range inputs {
		all[input] = true
		for _, dependency := range dependencies[input] {
			all[dependency] = true
		}
	}
	return all
}

// Rules returns the permissions that a Source with these inputs uses. Every
// Source probes the API servers, and learns their addresses to fail over to.
func Rules(inputs []state.Input) []rbacv1.PolicyRule {
	wanted := withDependencies(inputs)
	resources := map[resource]bool{}
	for input := range wanted {
		for _, r := range watched[input] {
			resources[r] = true
		}
	}

	var rules []rbacv1.PolicyRule
	for _, r := range slices.SortedFunc(maps.Keys(resources), func(a, b resource) int {
		return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.plural, b.plural))
	}) {
		if last := len(rules) - 1; last >= 0 && rules[last].APIGroups[0] == r.group {
			rules[last].Resources = append(rules[last].Resources, r.plural)
			continue
		}
		rules = append(rules, r.watchRule())
	}
	if wanted[state.StuckPods] {
		rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{podsResource.plural}, Verbs: []string{"get"}})
	}
	if wanted[state.Kubeadm] {
		rules = append(rules, configMapsResource.watchRule(kubeadmConfigMap))
	}
	if !resources[endpointSlicesResource] {
		rules = append(rules, endpointSlicesResource.watchRule(apiService))
	}
	urls := []string{"/readyz", "/version"}
	if wanted[state.APIServerCounts] {
		urls = append(urls, "/metrics")
	}
	return append(rules, rbacv1.PolicyRule{NonResourceURLs: urls, Verbs: []string{"get"}})
}

func (r resource) watchRule(names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{r.group}, Resources: []string{r.plural}, ResourceNames: names, Verbs: []string{"list", "watch"}}
}
