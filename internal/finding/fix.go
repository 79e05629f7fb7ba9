package finding

import (
	"cmp"
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
)

// Step is one step of a fix: what to do in words, and the command that does it.
// Either may be empty, and both may hold the placeholders of Target.
//
// Say becomes a shell comment. Interactive zsh runs comments as commands, so it
// must not hold quotes or other characters that a shell acts on. Only a step that
// changes nothing may begin with one of the captions.
type Step struct {
	Say string
	Run string
	// FromTalos, if set, is the first minor version of Talos to which it applies.
	FromTalos int
}

// Platform decides which of a fix's steps apply: talosctl commands are for
// Talos, and ssh commands for everything else.
type Platform int

// The platforms. With AnyPlatform, every step is shown.
const (
	AnyPlatform Platform = iota
	Talos
	NotTalos
)

// Target fills the placeholders of a fix. One that is left empty is shown in
// capitals, for the reader to fill in.
type Target struct {
	Platform Platform
	// TalosMinor is 0 where the version is not known, and then every step is shown.
	TalosMinor int

	Node      string // {node}
	Address   string // {address}: what talosctl and ssh dial; Node if empty
	Peer      string // {peer}: the address of another, working control-plane node
	Kind      string // {kind}
	Namespace string // {namespace}
	Name      string // {name}
	Selector  string // {selector}: a label selector
	Version   string // {version}
}

// value returns false for a name that is no placeholder, as in a JSONPath.
func (t Target) value(name string) (value string, known bool) {
	switch name {
	case "node":
		return t.Node, true
	case "address":
		return cmp.Or(t.Address, t.Node), true
	case "peer":
		return t.Peer, true
	case "kind":
		return t.Kind, true
	case "namespace":
		return t.Namespace, true
	case "name":
		return t.Name, true
	case "selector":
		return t.Selector, true
	case "version":
		return t.Version, true
	}
	return "", false
}

// fill appends text with its placeholders filled. In an outage it runs for every
// node at every judgement, which is too often for a regular expression.
func (t Target) fill(script []byte, text string) []byte {
	for {
		before, rest, found := strings.Cut(text, "{")
		if script = append(script, before...); !found {
			return script
		}
		name, after, closed := strings.Cut(rest, "}")
		switch value, known := t.value(name); {
		case !closed || !known:
			script, text = append(script, '{'), rest
		case value == "":
			script, text = append(script, strings.ToUpper(name)...), after
		default:
			script, text = append(script, Quote(value)...), after
		}
	}
}

func (t Target) applies(step Step) bool {
	if !t.mayRun(step.FromTalos) {
		return false
	}
	switch t.Platform {
	case Talos:
		return !strings.HasPrefix(step.Run, "ssh ")
	case NotTalos:
		return !strings.HasPrefix(step.Run, "talosctl ")
	default:
		return true
	}
}

// Script renders steps as shell text for this target.
func (t Target) Script(steps ...Step) string {
	script := make([]byte, 0, 2048)
	for _, step := range steps {
		if !t.applies(step) {
			continue
		}
		if step.Say != "" {
			script = append(t.fill(append(script, "# "...), step.Say), '\n')
		}
		if step.Run != "" {
			script = append(t.fill(script, step.Run), '\n')
		}
		script = append(script, t.remarks(step.Say)...)
	}
	return strings.TrimSuffix(string(script), "\n")
}

// captions are the verbs of a step that only looks at something.
var captions = []string{"See", "Read", "Look", "Find", "List", "Compare"}

// commandFirst lets a finished fix lead with its command, by hanging the opening
// caption under it. Any other comment may be a warning, or something to do
// beforehand, and stays ahead.
func commandFirst(fix string) string {
	comment, rest, _ := strings.Cut(fix, "\n")
	command, _, _ := strings.Cut(rest, "\n")
	say, isComment := strings.CutPrefix(comment, "# ")
	verb, _, _ := strings.Cut(say, " ")
	if !isComment || !slices.Contains(captions, verb) || command == "" || command[0] == '#' || opensDocument(command) {
		return fix
	}
	return command + "\n#   " + say + rest[len(command):]
}

func opensDocument(line string) bool { return strings.HasSuffix(line, "<<'EOF'") }

// Quote makes a value from a cluster one inert shell word, which no command
// takes for an option either.
func Quote(value string) string { return shellWord(redact.Name(value)) }

func shellWord(value string) string {
	if isShellWord(value) {
		return value
	}
	if strings.HasPrefix(value, "-") {
		value = " " + value
	}
	return "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
}

func isShellWord(value string) bool {
	return value != "" && value[0] != '-' && value[0] != '=' && strings.Trim(value, shellWordCharacters) == ""
}

const shellWordCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_@%+=:,./-"
