package bundle

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/bundle/archive"
)

// layout is the files of one support bundle.
type layout struct {
	root string
	// nodes are by the name of their folder.
	nodes   map[string]folder
	objects []archive.File
	// last is the node of the last file, whose folder lacks some if the archive is truncated.
	last      string
	truncated bool
}

// folder is a node's files, by their names in the newest layout. A name repeats
// where a pod has several containers.
type folder map[string][]archive.File

// The folders within that of a node.
const (
	resourcesFolder  = "resources/"
	servicesFolder   = "service-logs/"
	containersFolder = "kubernetes-logs/kube-system/"
)

// findBundles tells a bundle by what is in it, since it may be at any depth. It
// returns the other files too.
func findBundles(files []archive.File) (_ []*layout, rest []archive.File) {
	bundles, nodes := map[string]*layout{}, map[string]bool{}
	for _, file := range files {
		root, isPart := rootOfObjects(file.Name)
		if node, found := nodeOf(file.Name); found {
			root, isPart, nodes[node] = path.Dir(node), true, true
		}
		if isPart && bundles[root] == nil {
			bundles[root] = &layout{root: root, nodes: map[string]folder{}}
		}
	}
	// These come first, and may be all that a node gave before it died.
	for _, file := range files {
		if node, name := path.Dir(file.Name), path.Base(file.Name); (name == "dmesg.log" || name == controllerLog) && bundles[path.Dir(node)] != nil {
			nodes[node] = true
		}
	}

	for _, file := range files {
		if root, found := rootOfObjects(file.Name); found {
			bundles[root].objects = append(bundles[root].objects, file)
		} else if node, found := enclosing(file.Name, nodes); found {
			bundles[path.Dir(node)].add(path.Base(node), strings.TrimPrefix(file.Name, node+"/"), file)
		} else if !isOmnis(file.Name, nodes) {
			rest = append(rest, file)
		}
	}
	return inOrder(bundles), rest
}

func inOrder[T any](byName map[string]T) []T {
	var ordered []T
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		ordered = append(ordered, byName[name])
	}
	return ordered
}

// nodeOf returns the folder of a file that only a node of a bundle has.
func nodeOf(name string) (string, bool) {
	dir, base := path.Dir(name), path.Base(name)
	switch in := path.Base(dir); {
	case (in == "resources" || in == "talosResources") && strings.HasSuffix(base, ".talos.dev.yaml"), in == "service-logs" && path.Ext(base) == ".state":
		return path.Dir(dir), true
	case base == "dependencies.dot", base == "machined.state":
		return dir, true
	}
	return "", false
}

func rootOfObjects(name string) (string, bool) {
	if path.Base(path.Dir(name)) != "kubernetesResources" || path.Ext(name) != ".yaml" {
		return "", false
	}
	root := path.Dir(path.Dir(name))
	// Talos 1.6 has them one level down.
	if path.Base(root) == "cluster" && root != "cluster" {
		root = path.Dir(root)
	}
	return root, true
}

// enclosing returns the nearest of the folders that holds a file.
func enclosing(name string, folders map[string]bool) (string, bool) {
	for dir := path.Dir(name); dir != name; name, dir = dir, path.Dir(dir) {
		if folders[dir] {
			return dir, true
		}
	}
	return "", false
}

// isOmnis is true of what Omni adds, except for the log of a machine that has no
// folder: that is all there is of it, and is read as text.
func isOmnis(name string, nodes map[string]bool) bool {
	dir := path.Dir(name)
	if path.Base(path.Dir(dir)) != "omni" {
		return false
	}
	machine := path.Join(dir, "../..", strings.TrimSuffix(path.Base(name), ".log"))
	return path.Base(dir) == "resources" || nodes[machine]
}

func (l *layout) add(node, name string, file archive.File) {
	// Talos 1.6 has other folders, and none for services.
	if kind, found := strings.CutPrefix(name, "talosResources/"); found {
		name = resourcesFolder + kind
	} else if container, found := strings.CutPrefix(name, "kube-system/"); found {
		name = containersFolder + container
	} else if ext := path.Ext(name); !strings.Contains(name, "/") && (ext == ".log" || ext == ".state") {
		name = servicesFolder + name
	}
	if l.nodes[node] == nil {
		l.nodes[node] = folder{}
	}
	l.nodes[node][name], l.last = append(l.nodes[node][name], file), node
}
