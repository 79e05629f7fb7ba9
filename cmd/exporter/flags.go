package main

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/common/version"
	"github.com/prometheus/exporter-toolkit/web"
	"github.com/prometheus/exporter-toolkit/web/kingpinflag"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/monitor"
	"github.com/taloshealthexporter/talos-health-exporter/internal/server"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const (
	serveCommand     = "serve"
	checkCommand     = "check"
	explainCommand   = "explain"
	preflightCommand = "preflight"

	notifyTestCommand = "notify-test"
	completionCommand = "completion"
	versionCommand    = "version"

	defaultCheckTimeout = 12 * time.Second
	// Someone is waiting for check --wait, so it polls faster than serve does.
	waitInterval     = 5 * time.Second
	waitSlowInterval = 15 * time.Second
)

type flags struct {
	command string
	files   []string
	shell   string
	// warnings are about flags that have no effect.
	warnings []string

	useKube, useTalos bool

	credentials kube.Credentials
	kube        kube.Options
	talos       talos.Options
	monitor     monitor.Options
	collectors  map[string]*bool
	configFile  string
	configCheck bool
	speed       int

	output, failOn     string
	wait, checkTimeout time.Duration
	// timeoutGrows is set unless the timeout was given.
	timeoutGrows bool

	web         *web.FlagConfig
	webFindings string
	webTimeout  time.Duration

	logLevel, logFormat string
}

// newApplication declares every flag at the top level, where kingpin accepts it
// both before and after the command.
func newApplication(f *flags) *kingpin.Application {
	app := kingpin.New(program, "Finds the faults that leave a Talos or kubeadm cluster looking healthy, and gives their causes and fixes.")
	app.UsageWriter(os.Stdout).UsageTemplate(usageTemplate).UsageFuncs(usageFuncs).Version(version.Print(program))
	app.HelpFlag.Short('h')

	app.Command(checkCommand, "Look once, and print every finding. Exits 1 on a finding, else 2 if anything went unchecked.")
	app.Command(preflightCommand, "Say whether an upgrade or a reboot is safe now. Takes the flags of check. Exits 1 for no-go, else 2 if anything went unchecked.")
	app.Command(explainCommand, "Print the findings in a support bundle, a cluster dump, or saved logs and events, with no cluster. Exits 1 on a finding, 2 on unreadable input.").
		Arg("file", "Files, archives or folders to read; - is standard input.").Required().StringsVar(&f.files)
	app.Command(serveCommand, "Serve metrics, the status page and the findings API. This is the default.")
	app.Command(notifyTestCommand, "Send a test message to each receiver in --config.file. Exits 1 if any fails.")
	app.Command(completionCommand, "Print the script that completes commands and flags in bash or zsh.").
		Arg("shell", "bash or zsh.").Required().HintOptions("bash", "zsh").EnumVar(&f.shell, "bash", "zsh")
	app.Command(versionCommand, "Print the version.")

	f.addKubeFlags(app)
	f.addTalosFlags(app)
	f.addReportFlags(app)
	f.addPreflightFlags(app)

	app.Flag("cluster.name", "The cluster's name, in reports and notifications. Otherwise Talos's name for it, or that of the context.").PlaceHolder("NAME").StringVar(&f.monitor.ClusterName)
	app.Flag("config.file", "YAML file of further expected objects, things to ignore, thresholds, and whom to notify.").PlaceHolder("FILE").StringVar(&f.configFile)
	app.Flag("config.check", "Validate --config.file and --web.config.file, and exit.").BoolVar(&f.configCheck)
	durationFlag(app, &f.monitor.Interval, monitor.DefaultInterval, "monitor.interval",
		"How often the cluster is judged between scrapes, to fetch the causes of new faults. The default grows by 2s for every 250 nodes, up to 10s.")
	countFlag(app, &f.monitor.MaxFindings, monitor.DefaultMaxFindings, "monitor.max-findings", "Most series of talos_health_finding. The worst are kept.")
	app.Flag("debug.speed", "For tests: divides the waits of alerts and notifications.").Hidden().IntVar(&f.speed)

	f.web = kingpinflag.AddFlags(app, ":10650")
	choiceFlag(app, &f.webFindings, "web.findings", "Who may see the status page and the findings API.", string(server.Loopback), string(server.Everyone), string(server.Nobody))
	durationFlag(app, &f.webTimeout, server.DefaultTimeout, "web.timeout", "Time that a client has to take a response, also at shutdown.")

	choiceFlag(app, &f.logLevel, "log.level", "Least level to log. The check command logs only errors unless this is given.", "info", "debug", "warn", "error")
	choiceFlag(app, &f.logFormat, "log.format", "Format of the log, on standard error.", "logfmt", "json")

	f.collectors = map[string]*bool{}
	for _, c := range collector.All {
		f.collectors[c.Name] = app.Flag("collector."+c.Name, c.Summary).Default("true").Bool()
	}
	return app
}

func (f *flags) addKubeFlags(app *kingpin.Application) {
	app.Flag("kubernetes", "Read Kubernetes, if there are credentials for it.").Default("true").BoolVar(&f.useKube)
	app.Flag("kubeconfig", "Kubeconfig to use. Otherwise $KUBECONFIG, ~/.kube/config or the pod's ServiceAccount.").PlaceHolder("FILE").StringVar(&f.credentials.Kubeconfig)
	app.Flag("kube.context", "Context of the kubeconfig, if not its current one.").PlaceHolder("NAME").StringVar(&f.credentials.Context)
	app.Flag("kube.server", "API server to dial, in place of that of the kubeconfig or the pod.").PlaceHolder("URL").StringVar(&f.credentials.Server)
	app.Flag("kube.cluster-endpoint", "The cluster's VIP or load balancer, as a host, host:port or URL. Otherwise it is learned from the cluster.").PlaceHolder("ADDRESS").StringVar(&f.kube.ClusterEndpoint)
	durationFlag(app, &f.kube.Timeout, kube.DefaultTimeout, "kube.timeout", "Time allowed for a call to Kubernetes. A page of a list gets twelve times as long.")
	durationFlag(app, &f.kube.ProbeInterval, kube.DefaultProbeInterval, "kube.probe-interval", "How often each API server is asked whether it is ready.")
	durationFlag(app, &f.kube.MetricsInterval, kube.DefaultMetricsInterval, "kube.metrics-interval",
		fmt.Sprintf("How often each API server's own metrics are read. With --wait, the default is %s at most.", waitInterval))
}

func (f *flags) addTalosFlags(app *kingpin.Application) {
	app.Flag("talos", "Read Talos, if there are credentials for it.").Default("true").BoolVar(&f.useTalos)
	app.Flag("talosconfig", "Talosconfig to use; os:reader is enough. Otherwise $TALOSCONFIG, ~/.talos/config or the one mounted in the pod.").PlaceHolder("FILE").StringVar(&f.talos.Talosconfig)
	app.Flag("talos.context", "Context of the talosconfig, if not its current one.").PlaceHolder("NAME").StringVar(&f.talos.Context)
	listFlag(app, &f.talos.Endpoints, "talos.endpoints", "Talos endpoints to dial, in place of those of the context.")
	listFlag(app, &f.talos.Nodes, "talos.nodes", "Nodes to poll besides those that are discovered, in place of those of the context.")
	durationFlag(app, &f.talos.Interval, talos.DefaultInterval, "talos.interval",
		fmt.Sprintf("How often each node's liveness, services and etcd are read. With --wait, the default is %s, and in serving through Omni 1m.", waitInterval))
	durationFlag(app, &f.talos.SlowInterval, talos.DefaultSlowInterval, "talos.slow-interval",
		fmt.Sprintf("How often slow-changing resources are read from a node whose state has not changed. With --wait, the default is %s.", waitSlowInterval))
	durationFlag(app, &f.talos.Timeout, talos.DefaultTimeout, "talos.timeout", "Time allowed for a call to Talos.")
	countFlag(app, &f.talos.Concurrency, talos.DefaultConcurrency, "talos.concurrency", "How many nodes are polled at once.")
}

func (f *flags) addReportFlags(app *kingpin.Application) {
	choiceFlag(app, &f.output, "output", "For check, preflight and explain: the format of the report.", "text", "json", "markdown").Short('o')
	choiceFlag(app, &f.failOn, "fail-on", "For check and explain: the least severity that fails. For explain, the default is info.", string(finding.Warning), string(finding.Critical), string(finding.Info))
	durationFlag(app, &f.wait, 0, "wait", "For check: keep looking for up to this long, until nothing fails and nothing is unchecked.")
	durationFlag(app, &f.checkTimeout, defaultCheckTimeout, "check.timeout", "For check: time allowed for one look. What is unread by then is unchecked. Unless given, it grows by 5s for every 100 nodes.")
}

func (f *flags) addPreflightFlags(app *kingpin.Application) {
	step := &f.monitor.Upgrade
	app.Flag("node", "For preflight: the node to upgrade or reboot. Otherwise every node, in turn.").PlaceHolder("NAME").
		SetValue(checkedValue{flag: "node", want: "the name of a node", set: func(text string) bool {
			step.Node = text
			return text != ""
		}})
	versionFlag(app, &step.Talos, "to-talos", "For preflight: the version of Talos to upgrade to.")
	versionFlag(app, &step.Kubernetes, "to-kubernetes", "For preflight: the version of Kubernetes to upgrade to.")
}

func parseFlags(args []string) (*flags, error) {
	// A file may well be called @something.
	kingpin.EnableFileExpansion = false
	f := &flags{}
	app := newApplication(f)
	// With a default command, kingpin completes none that is half typed.
	if !slices.Contains(args, "--completion-bash") {
		app.GetCommand(serveCommand).Default()
	}
	given := map[string]bool{}
	app.Action(func(context *kingpin.ParseContext) error {
		for _, element := range context.Elements {
			if flag, is := element.Clause.(*kingpin.FlagClause); is {
				given[flag.Model().Name] = true
			}
		}
		return nil
	})
	var err error
	if f.command, err = app.Parse(spellSwitches(app, args)); err != nil {
		return nil, fmt.Errorf("%w; see --help", err)
	}

	for _, name := range []string{"node", "to-talos", "to-kubernetes"} {
		if given[name] && f.command != preflightCommand {
			return nil, fmt.Errorf("--%s is for the preflight command, not for %s; see --help", name, f.command)
		}
	}
	looksOnce := f.command == checkCommand || f.command == preflightCommand
	// Serving for ever is a poor answer to a check that lacks its command.
	for _, name := range []string{"output", "fail-on", "wait", "check.timeout"} {
		if given[name] && !looksOnce && (name != "output" && name != "fail-on" || f.command != explainCommand) {
			return nil, fmt.Errorf("--%s is for the check command, not for %s; see --help", name, f.command)
		}
	}
	f.warnOfUnused(given, "kubernetes", "kube", f.useKube)
	f.warnOfUnused(given, "talos", "talos", f.useTalos)
	f.timeoutGrows, f.monitor.IntervalGrows = !given["check.timeout"], !given["monitor.interval"]
	f.talos.SpareOmni = f.command == serveCommand && !given["talos.interval"] && !given["talos.slow-interval"]
	if looksOnce && !given["log.level"] {
		f.logLevel = "error"
	}
	if f.command == explainCommand && !given["fail-on"] {
		f.failOn = string(finding.Info)
	}
	if f.wait > 0 && !given["talos.interval"] {
		f.talos.Interval = waitInterval
	}
	if f.wait > 0 && !given["talos.slow-interval"] {
		f.talos.SlowInterval = waitSlowInterval
	}
	if f.wait > 0 && !given["kube.metrics-interval"] {
		f.kube.MetricsInterval = min(waitInterval, max(f.wait/(state.LastingSamples+1), time.Second))
	}
	if looksOnce {
		// The first look would otherwise pass before any counter had been seen to rise.
		f.kube.AwaitSamples = f.wait/state.LastingSamples >= f.kube.MetricsInterval
		f.kube.Once = !f.kube.AwaitSamples
	}
	return f, nil
}

// warnOfUnused names the flags of a source that is turned off. They are no error,
// since its switch is often added to a command line that has them.
func (f *flags) warnOfUnused(given map[string]bool, source, prefix string, used bool) {
	var unused []string
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !used && name != source && strings.HasPrefix(name, prefix) {
			unused = append(unused, "--"+name)
		}
	}
	if len(unused) > 0 {
		f.warnings = append(f.warnings, fmt.Sprintf("--no-%s leaves %s without effect", source, strings.Join(unused, ", ")))
	}
}

// spellSwitches turns --name=false into --no-name, the only form that kingpin knows.
func spellSwitches(app *kingpin.Application, args []string) []string {
	spelled := make([]string, len(args))
	for i, arg := range args {
		spelled[i] = arg
		long, isLong := strings.CutPrefix(arg, "--")
		name, text, _ := strings.Cut(long, "=")
		on, err := strconv.ParseBool(text)
		if flag := app.GetFlag(name); !isLong || err != nil || flag == nil || !flag.Model().IsBoolFlag() {
			continue
		}
		if spelled[i] = "--no-" + name; on {
			spelled[i] = "--" + name
		}
	}
	return spelled
}
