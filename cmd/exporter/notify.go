package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/notify"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
)

func testReceivers(ctx context.Context, f *flags) (exitCode, error) {
	cfg, err := loadConfig(f)
	if err != nil {
		return exitUnknown, err
	}
	if len(cfg.Notify.Receivers) == 0 {
		return exitUnknown, errors.New("there is no receiver to test: give a --config.file that has notify.receivers")
	}
	code := exitOK
	for i, err := range notify.Try(ctx, cfg.Notify, redact.Name(f.monitor.ClusterName)) {
		result := "sent"
		if err != nil {
			result, code = "FAILED: "+err.Error(), exitFindings
		}
		fmt.Printf("%s: %s\n", cfg.Notify.Receivers[i].Name, result)
	}
	if cfg.Notify.Heartbeat != nil {
		fmt.Println("heartbeat: not called, since that would report the cluster as healthy")
	}
	return code, nil
}

// shortenWaits is for --debug.speed.
func shortenWaits(checks []*check.Check, speed int) []*check.Check {
	if speed <= 1 {
		return checks
	}
	var shortened []*check.Check
	for _, c := range checks {
		short := *c
		short.Alerts = slices.Clone(c.Alerts)
		for i := range short.Alerts {
			short.Alerts[i].For /= time.Duration(speed)
			short.Alerts[i].Linger /= time.Duration(speed)
		}
		shortened = append(shortened, &short)
	}
	return shortened
}
