package cause

import (
	"slices"
	"strings"
	"sync"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// A program's log is read for why it is down.
type program struct {
	family Family
	rules  *ruleSet
	// ofExits lacks the noise, since no error that a program exits on is harmless.
	ofExits func() *ruleSet
}

var programs = [...]func() *program{
	EtcdLog:      newProgram(EtcdLog, etcdTable),
	KubeletLog:   newProgram(KubeletLog, kubeletTable),
	ServiceLog:   newProgram(ServiceLog, slices.Concat([]finding.CauseEntry{withPatterns(pick(serviceCauses, RuntimeDataCorrupt)[0], damagedBoltText)}, serviceTable)),
	ContainerLog: newProgram(ContainerLog, containerTable),
}

func newProgram(log Log, table []finding.CauseEntry) func() *program {
	return sync.OnceValue(func() *program {
		rules := rulesOf(log.Family(), table)
		firstCause := slices.IndexFunc(rules, func(r logRule) bool { return r.weight != 0 })
		rules = slices.Insert(rules, firstCause, pullRules(log.Family(), pullText...)...)
		return &program{log.Family(), newRuleSet(rules), sync.OnceValue(func() *ruleSet { return newRuleSet(rules[firstCause:]) })}
	})
}

// Family is that of the causes in a program's log.
func (l Log) Family() Family {
	switch l {
	case EtcdLog:
		return EtcdMessage
	case ContainerLog:
		return ContainerMessage
	default:
		return ServiceMessage
	}
}

// IsRunStart reports whether a Talos service logs this line as it starts.
func (r Record) IsRunStart() bool {
	// Each is cut to start with a byte that is rare, which is quick to look for.
	head := r.Text[:min(len(r.Text), 128)]
	return r.Level <= InfoLevel && slices.ContainsFunc([]string{`Running: "`, `Kubelet version"`, `g containerd"`, "g apid with"},
		func(start string) bool { return strings.Contains(head, start) })
}

// lastWords are what programs log as a mere error just before they exit.
var lastWords = sync.OnceValue(func() *ruleSet {
	return newRuleSet(rulesFor(logRule{},
		`^ "?command failed`, `failed to (run|create|construct) kubelet`, `failed to start (containermanager|cadvisor)`,
		`failed to (load|validate|parse) kubelet (config|flag)`, `image garbage collection failed multiple`,
		`^ kubelet\.service: main process exited, code=exited, status=[1-9]`, `kubelet (isn't running or healthy|is not healthy after)`,
		`leaderelection lost`, `error building controller context`, `error starting controllers`, `error running proxyserver`,
		`failed to create subnetmanager`, `error registering network`, `failed to check br_netfilter`, `failed to find (any valid )?interface`,
		`unable to contact k8s api-server`, `start hook failed`, `^ (build config failed|failed to start: )`,
		`(^| ago) (failed to run pre stage|failed to create runner|condition failed)`, `going to restart forever: failed to `,
	))
})

// troubleWords make an error of a line that has no level.
var troubleWords = []string{
	" error ", " error: ", " failed ", " failed: ", " fatal", " unable to ", " cannot ", " could not ", " invalid ", " denied ", " not permitted ", " no such ",
}

func (p *program) read(r Record) Line {
	if r.IsRunStart() {
		return Line{Family: p.family, Weight: RunStart}
	}
	// CoreDNS passes on the errors of its client of Kubernetes as information.
	if r.Level == InfoLevel && !strings.HasPrefix(r.Text, "plugin/kubernetes: ") || (r.Level == NoLevel && isDump(r.Text)) {
		return Line{}
	}
	message := r.Message()
	text := normalize(message)
	if strings.HasSuffix(text, " context canceled ") {
		return Line{} // it was told to stop
	}
	found := p.rules.readNormalized(message, text)
	if found.Cause != "" && found.Weight == 0 && r.Level == FatalLevel {
		found = p.ofExits().readNormalized(message, text)
	}
	// A bare line, without even a time, is what a program prints as it gives up.
	fatal := r.Level == FatalLevel || lastWords().find(text) != nil || (r.Level == NoLevel && found.Weight == Recognised && !r.isDated())
	if found.Cause == "" || (found.Weight == 0 && r.Level == FatalLevel) {
		found = Line{Family: p.family, Cause: finding.Other, Message: message, Weight: Unrecognised}
		isError := r.Level == ErrorLevel || (r.Level == NoLevel && slices.ContainsFunc(troubleWords, func(word string) bool { return strings.Contains(text, word) }))
		if !fatal && !isError {
			return Line{}
		}
	}
	if fatal && found.Weight != 0 {
		found.Weight = Fatal
	}
	return found
}

// isDated reports whether the program itself put a time on the line.
func (r Record) isDated() bool {
	own := r.prefix[strings.LastIndex(r.prefix, " F ")+1:]
	return r.format != plainFormat || strings.Count(own, "/") >= 2
}

// isDump spots the lines of a usage text and of a stack trace.
func isDump(text string) bool {
	return strings.HasPrefix(text, "  ") || strings.HasPrefix(text, "\t/") || strings.HasPrefix(text, "goroutine ") ||
		strings.Contains(text, ".go:") && strings.HasPrefix(text, "\t") || strings.Contains(text, "(0x") || strings.Contains(text, "({0x")
}
