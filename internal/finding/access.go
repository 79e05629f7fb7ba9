package finding

import (
	"slices"
	"strings"
	"unicode"
)

// Access is how the operator reaches the cluster. Its zero value is the current
// contexts of their shell.
type Access struct {
	Kubeconfig, KubeContext, KubeServer string
	// TalosEndpoints are joined by commas.
	Talosconfig, TalosContext, TalosEndpoints string
	// Omni is set for a cluster that Omni manages.
	Omni bool
}

// Aim makes each command of a script act on this cluster, also those that a
// comment offers. A here-document is data, and is left alone.
func (a Access) Aim(script string) string {
	if a == (Access{}) {
		return script
	}
	var (
		lines      []string
		refused    []*omniRefusal
		inDocument bool
	)
	for line := range strings.SplitSeq(script, "\n") {
		if inDocument {
			lines, inDocument = append(lines, line), line != "EOF"
			continue
		}
		inDocument = opensDocument(line)
		aimed := a.aimLine(line)
		if a.Omni {
			for _, refusal := range refusedByOmni(line) {
				if aimed = "# " + strings.TrimPrefix(aimed, "# "); !slices.Contains(refused, refusal) {
					refused = append(refused, refusal)
				}
			}
		}
		lines = append(lines, aimed)
	}
	for _, refusal := range refused {
		lines = append(lines, "# "+refusal.instead)
	}
	return strings.Join(lines, "\n")
}

// AimCommand is Aim for one command. It returns nothing for one that Omni would refuse.
func (a Access) AimCommand(command string) string {
	if a.Omni && len(refusedByOmni(command)) > 0 {
		return ""
	}
	return a.Aim(command)
}

// A program lists its flags for each field of Access, in their order. It has none for "".
type program struct {
	name  string
	flags [6]string
}

var (
	ownFlags = [6]string{"--kubeconfig", "--kube.context", "--kube.server", "--talosconfig", "--talos.context", "--talos.endpoints"}
	programs = []program{
		{"kubectl", [6]string{"--kubeconfig", "--context", "--server"}},
		{"helm", [6]string{"--kubeconfig", "--kube-context", "--kube-apiserver"}},
		{"talosctl", [6]string{3: "--talosconfig", "--context", "-e"}},
		{"talos-health-exporter check", ownFlags},
		{"talos-health-exporter preflight", ownFlags},
		// It reads no cluster, and aims its own fixes by them.
		{"talos-health-exporter explain", ownFlags},
	}
	// offered are the words that tell a command in a comment from the mere name of its program.
	offered = strings.Fields(`-n -e --server bootstrap certificate config debug delete drain etcd get kubeconfig label logs
		patch reboot reset rollback service uncordon upgrade upgrade-k8s wipe`)
)

func (a Access) aimLine(line string) string {
	var aimed strings.Builder
	comment, quoted, copied := strings.HasPrefix(line, "#"), false, 0
	for i := 0; i < len(line); i++ {
		switch {
		case line[i] == '\'':
			quoted = !quoted
		case quoted:
		case line[i] == '\\':
			i++
		case i == 0 || line[i-1] == ' ' || line[i-1] == '(':
			for _, p := range programs {
				rest, found := strings.CutPrefix(line[i:], p.name)
				if found && (comment && p.isOffered(rest) || !comment && startsCommand(line[:i]) && (rest == "" || rest[0] == ' ')) {
					end := i + len(p.name)
					aimed.WriteString(line[copied:end] + a.flagsFor(p, rest))
					copied = end
				}
			}
		}
	}
	return aimed.String() + line[copied:]
}

func (p program) isOffered(rest string) bool {
	word, _, _ := strings.Cut(strings.TrimPrefix(rest, " "), " ")
	return p.flags == ownFlags || strings.HasPrefix(rest, " ") && slices.Contains(offered, strings.TrimRight(word, ".,"))
}

// startsCommand tells a program from an argument of the same name, by what comes before it.
func startsCommand(before string) bool {
	before = strings.TrimSpace(before[strings.LastIndexAny(before, "|&;(")+1:])
	options, isXargs := strings.CutPrefix(before, "xargs")
	return before == "" || isXargs && !slices.ContainsFunc(strings.Fields(options), func(word string) bool { return unicode.IsLetter(rune(word[0])) })
}

// flagsFor leaves out a flag that the command begins with, as one does that goes round the endpoints.
func (a Access) flagsFor(p program, rest string) (flags string) {
	for i, value := range []string{a.Kubeconfig, a.KubeContext, a.KubeServer, a.Talosconfig, a.TalosContext, a.TalosEndpoints} {
		if flag := p.flags[i]; value != "" && flag != "" && !strings.HasPrefix(rest, " "+flag+" ") {
			flags += " " + flag + " " + shellWord(strings.Map(printable, value))
		}
	}
	return flags
}

// printable keeps a line break from ending a comment.
func printable(r rune) rune {
	if unicode.IsControl(r) {
		return '?'
	}
	return r
}
