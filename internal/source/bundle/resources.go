package bundle

import (
	"errors"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/read"
)

const (
	definitionsFile = resourcesFolder + "resourcedefinitions.meta.cosi.dev.yaml"
	// maxManifests has room for a CNI's CRDs, which are not parsed.
	maxManifests = 32 << 20
)

// Get implements read.Client.
func (n *node) Get(key read.Key) (found read.Resource, err error) {
	err = n.List(key, func(r read.Resource) error {
		if r.ID == key.ID {
			found = r
		}
		return nil
	})
	if err == nil && found.ID == "" {
		err = read.ErrNotFound
	}
	return found, err
}

// List implements read.Client. A bundle has only each kind's default namespace.
func (n *node) List(key read.Key, each func(read.Resource) error) error {
	kind := strings.ToLower(key.Kind)
	name, limit := resourcesFolder+kind+".yaml", int64(maxText)
	if !n.files.has(name) {
		// A kind with no items has no file.
		if n.complete && n.namespaceOf(kind) == key.Namespace {
			return nil
		}
		return ErrNotSaved
	}
	if strings.HasPrefix(kind, "manifests.") {
		limit = maxManifests
	}
	text, err := n.files.text(name, limit)
	if err != nil {
		return n.damaged(name, err)
	}
	for document := range strings.SplitSeq(text, "\n---\n") {
		resource, namespace, err := parseResource(document)
		if err != nil {
			return n.damaged(name, err)
		}
		if namespace != key.Namespace || resource.Spec == "<REDACTED>" {
			return ErrNotSaved
		}
		if err := each(resource); err != nil {
			return err
		}
	}
	return nil
}

// namespaceOf returns "" for a kind that the node's Talos does not have.
func (n *node) namespaceOf(kind string) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.namespaces == nil {
		// Parsing these would take longer than all else that is read of a node.
		text, _ := n.files.text(definitionsFile, maxText)
		n.namespaces = map[string]string{}
		id := ""
		for line := range strings.Lines(text) {
			switch key, value, _ := strings.Cut(strings.TrimSpace(line), ": "); key {
			case "id":
				id = value
			case "defaultNamespace":
				n.namespaces[strings.Clone(id)] = strings.Clone(value)
			}
		}
	}
	return n.namespaces[kind]
}

// parseResource leaves the spec as text, as the API gives it.
func parseResource(document string) (_ read.Resource, namespace string, _ error) {
	head, spec, found := strings.Cut(document, "\nspec:")
	if !found || len(head) > maxText/4 {
		return read.Resource{}, "", errors.New("it is not a list of resources")
	}
	var parsed struct {
		Metadata struct{ Namespace, ID, Owner, Created, Updated string }
	}
	if err := yaml.Unmarshal([]byte(head), &parsed); err != nil {
		return read.Resource{}, "", read.YAMLError(err)
	}
	m := parsed.Metadata
	created, _ := time.Parse(time.RFC3339, m.Created)
	updated, _ := time.Parse(time.RFC3339, m.Updated)
	if indented, isBlock := strings.CutPrefix(spec, "\n"); isBlock {
		indent := indented[:len(indented)-len(strings.TrimLeft(indented, " "))]
		spec = strings.ReplaceAll(spec, "\n"+indent, "\n")
	}
	return read.Resource{ID: m.ID, Owner: m.Owner, Created: created, Updated: updated, Spec: strings.TrimSpace(spec)}, m.Namespace, nil
}
