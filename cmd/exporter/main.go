// Command exporter finds the faults that leave a Talos or kubeadm cluster looking
// healthy, and gives their causes and fixes.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/common/version"
	"github.com/prometheus/exporter-toolkit/web"

	"github.com/taloshealthexporter/talos-health-exporter/internal/notify"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/server"
)

const program = "talos-health-exporter"

type exitCode int

const (
	exitOK       exitCode = 0
	exitFindings exitCode = 1
	// exitUnknown is for whatever prevents an answer, bad usage included.
	exitUnknown exitCode = 2
)

func main() {
	code, err := run(os.Args[1:])
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %s\n", program, redact.Text(err.Error()))
		code = exitUnknown
	}
	os.Exit(int(code))
}

func run(args []string) (exitCode, error) {
	fillVersion()
	f, err := parseFlags(args)
	if err != nil {
		return exitUnknown, err
	}
	logger := newLogger(os.Stderr, f.logFormat, logLevels[f.logLevel])
	routeLibraryLogs(logger)
	for _, warning := range f.warnings {
		// The other commands log only errors.
		if f.command == serveCommand {
			logger.Warn(warning)
		} else {
			fmt.Fprintf(os.Stderr, "%s: warning: %s\n", program, warning)
		}
	}

	switch {
	case f.command == versionCommand:
		_, err := fmt.Println(version.Print(program))
		return exitOK, err
	case f.command == completionCommand:
		return exitOK, printCompletion(f.shell)
	case f.configCheck:
		return exitOK, checkConfig(f)
	case f.command == explainCommand:
		return explainFiles(f)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	switch f.command {
	case checkCommand:
		return checkCluster(ctx, f, logger)
	case preflightCommand:
		return preflightCluster(ctx, f, logger)
	}
	if f.command == notifyTestCommand {
		return testReceivers(ctx, f)
	}
	return exitOK, serve(ctx, f, logger)
}

// fillVersion stands in for the linker flags that `go install` does not pass.
func fillVersion() {
	if info, known := debug.ReadBuildInfo(); known && version.Version == "" {
		version.Version = strings.TrimPrefix(info.Main.Version, "v")
	}
}

// gcPercent is half of Go's default. A scrape of a large cluster briefly doubles
// the live heap, and the default would double that again.
const gcPercent = 50

// firstLookTimeout bounds the time in which a finding is taken to be older than the exporter.
const firstLookTimeout = time.Minute

func serve(ctx context.Context, f *flags, logger *slog.Logger) error {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	if err := checkWebConfig(f); err != nil {
		return err
	}
	m, err := newMonitor(f, logger)
	if err != nil {
		return err
	}
	// The sources outlive the signal, so that the last scrapes are not blind.
	watching, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	go m.Run(watching)
	firstLook, giveUp := context.WithTimeout(watching, firstLookTimeout)
	defer giveUp()
	go m.Settled(firstLook)
	n := notify.New(notify.Options{Current: m.Current, Config: m.Config().Notify, Speed: f.speed, Logger: logger})
	go n.Run(watching)
	go reloadOn(ctx, hangups, f, logger, m, n)
	return server.Run(ctx, server.Options{Monitor: m, Notifier: n, Findings: server.Audience(f.webFindings), Timeout: f.webTimeout, Logger: logger}, f.web)
}

func checkWebConfig(f *flags) error {
	if err := web.Validate(*f.web.WebConfigFile); err != nil {
		return fmt.Errorf("web configuration %s: %w", *f.web.WebConfigFile, err)
	}
	return nil
}

func checkConfig(f *flags) error {
	if f.configFile == "" && *f.web.WebConfigFile == "" {
		return errors.New("--config.check has nothing to check: give --config.file or --web.config.file")
	}
	if _, err := loadConfig(f); err != nil {
		return err
	}
	if err := checkWebConfig(f); err != nil {
		return err
	}
	_, err := fmt.Println("The configuration is valid.")
	return err
}
