package bundle

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/bundle/archive"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// startsDump looks for Nodes with no kind of their own, which kubectl get would give them.
func startsDump(start []byte) bool {
	_, yaml, _ := bytes.Cut(start, []byte("items:"))
	return bytes.Contains(start[:min(len(start), 1024)], []byte(`"kind": "NodeList",`)) ||
		len(start)-len(yaml) < 1024 && bytes.HasPrefix(bytes.TrimSpace(yaml), []byte("- metadata:")) && bytes.Contains(yaml, []byte("kubeletEndpoint:"))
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
		s.damage = append(s.damage, fmt.Errorf("%s has no Nodes", name))
	}
	return s
}
