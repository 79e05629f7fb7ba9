package bundle

import (
	"bytes"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/bundle/archive"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// itemsWithoutKind tells a dump from kubectl get, whose items start with their apiVersion.
var itemsWithoutKind = regexp.MustCompile(`items"?:\s*(?:\[\s*\{\s*"|- )(?:metadata|spec|status)`)

// startsDump looks for a list of Nodes.
func startsDump(start []byte) bool {
	return itemsWithoutKind.Match(start[:min(len(start), 1024)]) && bytes.Contains(start, []byte("kubeletEndpoint"))
}

// dumpFolder is what --output-directory leaves.
type dumpFolder struct {
	root        string
	lists, logs []archive.File
}

// findDumps returns the other files too.
func findDumps(files []archive.File) (_ []*dumpFolder, rest []archive.File) {
	named := func(name string, stems ...string) bool {
		stem, ext, _ := strings.Cut(path.Base(name), ".")
		return slices.Contains(stems, stem) && (ext == "json" || ext == "yaml")
	}
	dumps, hasNamespaces := map[string]*dumpFolder{}, map[string]bool{}
	for _, file := range files {
		if named(file.Name, "replication-controllers") {
			hasNamespaces[path.Dir(path.Dir(file.Name))] = true
		}
	}
	for _, file := range files {
		if root := path.Dir(file.Name); named(file.Name, "nodes") && hasNamespaces[root] {
			dumps[root] = &dumpFolder{root: root, lists: []archive.File{file}}
		}
	}
	for _, file := range files {
		parent := path.Dir(file.Name)
		ofNamespace, ofPod := dumps[path.Dir(parent)], dumps[path.Dir(path.Dir(parent))]
		switch {
		case dumps[parent] != nil && named(file.Name, "nodes"):
		case ofNamespace != nil && named(file.Name, "events", "daemonsets", "deployments", "pods"):
			ofNamespace.lists = append(ofNamespace.lists, file)
		case ofNamespace != nil && named(file.Name, "replication-controllers", "services", "replicasets"):
		case ofPod != nil && path.Base(file.Name) == "logs.txt":
			ofPod.logs = append(ofPod.logs, file)
		default:
			rest = append(rest, file)
		}
	}
	return inOrder(dumps), rest
}

func readDumpFolder(d *dumpFolder) *Snapshot {
	o := newObjects()
	for _, file := range d.lists {
		o.readFile(file)
	}
	for _, file := range d.logs {
		if pod := path.Dir(file.Name); o.logs.expects(path.Base(path.Dir(pod)), path.Base(pod)) {
			o.readFile(file)
		}
	}
	return o.dump(d.root)
}

func (o *objects) dump(name string) *Snapshot {
	// A full etcd stores nothing new, so only its log goes on.
	for _, containers := range o.logs {
		if log := containers[state.EtcdService]; log != nil {
			o.observe(log.lastTime())
		}
	}
	s := &Snapshot{Name: name, Time: o.latest, Kube: o.state(true), podLogs: o.logs, damage: o.damage}
	if s.Kube == nil {
		s.damage = append(s.damage, fmt.Errorf("%s has no list of Nodes, indented as kubectl prints it", name))
	}
	return s
}
