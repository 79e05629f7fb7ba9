package main

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/alecthomas/kingpin/v2"
)

const usageTemplate = `{{define "command" -}}
{{"  "}}{{.Name}}{{range .Args}} <{{.Name}}>{{if IsCumulative .Value}}...{{end}}{{end}}
{{Wrap 6 .Help}}{{with Example .Name}}      $ {{.}}
{{end}}
{{end -}}

usage: {{.App.Name}} [<command>] [<flags>]

{{with .Context.SelectedCommand}}{{template "command" .}}
{{- else}}{{Wrap 0 .App.Help}}
Commands:
{{range .App.Commands}}{{if Example .Name}}{{template "command" .}}{{end}}{{end}}
{{- end}}
{{- with .Context.Args}}Arguments:
{{ArgsToTwoColumns . | FormatTwoColumns}}
{{end}}
{{- range FlagGroups .Context.Flags}}{{.Title}}:
{{FlagsToTwoColumns .Flags | FormatTwoColumns}}
{{end}}`

var examples = map[string]string{
	checkCommand:      program + " check --kubeconfig prod.yaml",
	preflightCommand:  program + " preflight --node cp1 --to-talos 1.13.9",
	explainCommand:    program + " explain support.zip --output markdown",
	serveCommand:      program + " serve --config.file config.yaml",
	notifyTestCommand: program + " notify-test --config.file config.yaml",
	completionCommand: "source <(" + program + " completion bash)",
	versionCommand:    program + " version",
}

var usageFuncs = template.FuncMap{"Example": func(command string) string { return examples[command] }, "FlagGroups": groupFlags}

var (
	commonFlags = []string{"kubeconfig", "talosconfig", "output", "wait", "node", "to-talos", "to-kubernetes", "config.file", "web.listen-address"}
	tuningFlag  = regexp.MustCompile(`(interval|timeout|concurrency|\.max-.*)$`)
)

type flagGroup struct {
	Title string
	Flags []*kingpin.FlagModel
}

func groupFlags(flags []*kingpin.FlagModel) []*flagGroup {
	common, other, collectors, tuning := &flagGroup{Title: "Common flags"}, &flagGroup{Title: "Other flags"}, &flagGroup{Title: "Collectors"}, &flagGroup{Title: "Tuning"}
	for _, flag := range flags {
		group := other
		switch {
		case slices.Contains(commonFlags, flag.Name):
			group = common
		case strings.HasPrefix(flag.Name, "collector."):
			group = collectors
		case tuningFlag.MatchString(flag.Name):
			group = tuning
		}
		group.Flags = append(group.Flags, flag)
	}
	return []*flagGroup{common, other, collectors, tuning}
}

var completionScripts = map[string]string{
	"bash": kingpin.BashCompletionTemplate,
	// Loaded from $fpath, kingpin's script would spend the first Tab on defining its function.
	"zsh": kingpin.ZshCompletionTemplate + `[[ $funcstack[1] != _{{.App.Name}} ]] || _{{.App.Name}} "$@"` + "\n",
}

func printCompletion(shell string) error {
	app := kingpin.New(program, "").UsageWriter(os.Stdout)
	context, err := app.ParseContext(nil)
	if err != nil {
		return err
	}
	return app.UsageForContextWithTemplate(context, 0, completionScripts[shell])
}
