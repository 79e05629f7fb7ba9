package exporter

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/lab/process"
)

// Result is how one run of the exporter ended.
type Result struct {
	ExitCode       int
	Stdout, Stderr string
	Took           time.Duration
}

// String is for failure messages.
func (r Result) String() string {
	return fmt.Sprintf("exit code %d after %s\nstdout:\n%s\nstderr:\n%s", r.ExitCode, r.Took.Round(time.Millisecond), r.Stdout, r.Stderr)
}

// Report parses the output of a run with --output json.
func (r Result) Report() (Report, error) {
	var report Report
	if err := json.Unmarshal([]byte(r.Stdout), &report); err != nil {
		return Report{}, fmt.Errorf("reading the report: %w; %s", err, r)
	}
	return report, nil
}

// Run runs the exporter to its end. An exit code other than 0 is no error.
func Run(ctx context.Context, args ...string) (Result, error) {
	path, err := Binary()
	if err != nil {
		return Result{}, err
	}
	group, err := process.NewGroup()
	if err != nil {
		return Result{}, err
	}
	defer func() { _ = group.Close() }()

	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	began := time.Now()
	p, err := start(group, cmd)
	if err != nil {
		return Result{}, err
	}
	code := p.Wait()
	result := Result{ExitCode: code, Stdout: stdout.String(), Stderr: stderr.String(), Took: time.Since(began)}
	if ctx.Err() != nil {
		return result, fmt.Errorf("the exporter did not end: %w; %s", ctx.Err(), result)
	}
	return result, nil
}

// Check runs `check` with these options, and with further flags.
func (o Options) Check(ctx context.Context, flags ...string) (Result, error) {
	return Run(ctx, slices.Concat([]string{"check"}, o.flags(), flags)...)
}

// Preflight is Check for that command.
func (o Options) Preflight(ctx context.Context, flags ...string) (Result, error) {
	return Run(ctx, slices.Concat([]string{"preflight"}, o.flags(), flags)...)
}

// StartCheck is Check in the background. Both outputs go to the process's log.
func (o Options) StartCheck(group *process.Group, flags ...string) (*process.Process, error) {
	path, err := Binary()
	if err != nil {
		return nil, err
	}
	return start(group, exec.Command(path, slices.Concat([]string{"check"}, o.flags(), flags)...))
}
