package explain

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/collector/rbac"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

var (
	rbacNotFound = regexp.MustCompile(`^\\*"([\w:.@-]+)\\*" not found`)
	rbacKinds    = map[string]string{"role": "Role", "rolebinding": "RoleBinding", "clusterrole": "ClusterRole", "clusterrolebinding": "ClusterRoleBinding"}
)

func (p *parser) missingRBAC(line string) []sighting {
	const longestCommand = 1024
	if _, command, found := strings.Cut(line, "kubectl "); found && len(command) <= longestCommand {
		p.command = strings.Fields(command)
	}
	// Either someone looked for the object, or the authorizer missed it.
	lookedFor := strings.Contains(line, "Error from server (NotFound)")
	if !lookedFor && !strings.Contains(line, "RBAC: ") {
		return nil
	}
	var found []sighting
	parts := strings.Split(line, ".rbac.authorization.k8s.io ")
	for i, part := range parts[1:] {
		resource := parts[i][strings.LastIndexAny(parts[i], " [")+1:]
		kind, match := rbacKinds[strings.TrimSuffix(resource, "s")], rbacNotFound.FindStringSubmatch(part)
		if kind == "" || match == nil || len(match[1]) > maxName {
			continue
		}
		s := sighting{problem: rbac.ObjectMissing.ID, cause: cause.NotFound, kind: kind, name: match[1], text: line}
		if lookedFor {
			p.asAsked(&s)
		} else if strings.HasPrefix(s.name, "system:") || s.name == "extension-apiserver-authentication-reader" {
			// A new API server answers requests before it has read its roles.
			s.harmless = usualAtStartup
		}
		s.subject = finding.ObjectRef(s.kind, s.namespace, s.name)
		found = append(found, s)
	}
	return found
}

// asAsked completes kubectl's reply from the command above it. The reply has
// no namespace, and a paste may have lost the end of the name.
func (p *parser) asAsked(s *sighting) {
	asked, namespace := "", ""
	for i, word := range p.command {
		if value, found := strings.CutPrefix(word, "--namespace="); found {
			namespace = value
		} else if (word == "-n" || word == "--namespace") && i+1 < len(p.command) {
			namespace = p.command[i+1]
		}
		name := word[strings.LastIndexByte(word, '/')+1:]
		if name == s.name || (asked == "" && len(name) == len(s.name)+1 && strings.HasPrefix(name, s.name)) {
			asked = name
		}
	}
	if asked == "" {
		return
	}
	if asked != s.name {
		s.note = fmt.Sprintf("The command asks for %s, though the pasted reply says %s.", asked, s.name)
		s.name = asked
	}
	if !strings.HasPrefix(s.kind, "Cluster") {
		s.namespace = nameOrNone(namespace)
	}
}

// restoreRBAC stands in for the catalogue's fix, which is a manifest that only
// a look at the cluster can give.
func restoreRBAC(object finding.Target) []finding.Step {
	get := "kubectl -n {namespace} get {kind} {name}"
	if strings.HasPrefix(object.Kind, "Cluster") {
		get = "kubectl get {kind} {name}"
	}
	return []finding.Step{
		{Say: "See whether it is still missing.", Run: get},
		{Say: "If it is one that the cluster is expected to have, this prints the manifest that restores it.", Run: "talos-health-exporter check"},
	}
}
