package standin_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/resources/config"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

// recording returns a transcript of real Talos with its nodes moved to the fixture's network, or ""
// where the recordings are not beside the repository. The tests state the gist of each themselves.
func (f *fixture) recording(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("..", "..", "..", "shared", "talos-recordings", name))
	if errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	check(t, err)
	return strings.ReplaceAll(string(content), "10.5.0.", strings.TrimSuffix(f.address(0), "0"))
}

var (
	volatile = regexp.MustCompile(`udp 127.0.0.1:\d+|(\d+h)?(\d+m)?\d+s ago`)
	// A recorded call is a heading, a line that describes the error, and the error's quoted text.
	recordedCall = regexp.MustCompile(`(?m)^## (.*) \([\d.]+m?s\)\n(error type=.*)\n(".*")$`)
)

func normalize(text string) string { return squeeze(volatile.ReplaceAllString(text, "_")) }

// failingCall is a call, and what its error must say.
type failingCall struct {
	call func() error
	says string
}

// holdToRecording makes the last failed call of each name in a recording, and wants the same error.
func (f *fixture) holdToRecording(t *testing.T, name string, calls map[string]failingCall) {
	t.Helper()
	transcript, recorded := f.recording(t, name), map[string]string{}
	for _, match := range recordedCall.FindAllStringSubmatch(transcript, -1) {
		recorded[match[1]] = match[2] + " " + must(strconv.Unquote(match[3]))(t)
	}
	for heading, c := range calls {
		err := c.call()
		got := fmt.Sprintf("error type=%T status.Code=%s client.StatusCode=%s state.IsNotFoundError=%t %v",
			err, status.Code(err), client.StatusCode(err), state.IsNotFoundError(err), err)
		if !regexp.MustCompile(c.says).MatchString(squeeze(got)) {
			t.Errorf("%s: nothing matches %q in %s", heading, c.says, got)
		}
		want := recorded[heading]
		// Which side notices a deadline first varies in the recordings too.
		if prefix, _, found := strings.Cut(want, "DeadlineExceeded desc = "); found && strings.HasPrefix(got, prefix) {
			continue
		}
		if transcript != "" && normalize(got) != normalize(want) {
			t.Errorf("%s, %s:\n got %s\nwant %s", name, heading, got, want)
		}
	}
}

func list(ctx context.Context, c *client.Client, namespace, kind string) (resource.List, error) {
	return c.COSI.List(ctx, resource.NewMetadata(namespace, kind, "", resource.VersionUndefined))
}

func etcdCalls(c *client.Client, ctx func() context.Context, says string) map[string]failingCall {
	return map[string]failingCall{
		"EtcdStatus":     {func() error { return errorOf(c.EtcdStatus(ctx())) }, says},
		"EtcdAlarmList":  {func() error { return errorOf(c.EtcdAlarmList(ctx())) }, says},
		"EtcdMemberList": {func() error { return errorOf(c.EtcdMemberList(ctx(), &machine.EtcdMemberListRequest{})) }, says},
		"EtcdMemberList QueryLocal": {func() error {
			return errorOf(c.EtcdMemberList(ctx(), &machine.EtcdMemberListRequest{QueryLocal: true}))
		}, says},
	}
}

func TestErrorsMatchTheRecordings(t *testing.T) {
	f := newFixture(t, standin.Config{DialTimeout: 300 * time.Millisecond}, standin.Container)
	c, ctx := f.reader(), f.on(f.cp1)
	listing := func(ctx context.Context, namespace, kind string) func() error {
		return func() error { return errorOf(list(ctx, c, namespace, kind)) }
	}
	calls := map[string]failingCall{
		"List sensitive type":    {listing(ctx, "config", config.MachineConfigType), `PermissionDenied .* not authorized`},
		"List unknown type":      {listing(ctx, "runtime", "Nopes.runtime.talos.dev"), `PermissionDenied .* type "Nopes\S+ is not supported`},
		"List by alias":          {listing(ctx, "k8s", "staticpodstatus"), `PermissionDenied .* type "staticpodstatus" is not supported`},
		"List unknown namespace": {listing(ctx, "nope", k8s.NodenameType), `PermissionDenied .* namespace "nope"`},
		"WithNodes: COSI List":   {listing(client.WithNodes(ctx, f.address(cp1Host)), "k8s", k8s.NodenameType), `InvalidArgument .* one-2-many`},
		"Get unknown id":         {func() error { return errorOf(c.COSI.Get(ctx, k8s.NewNodename("k8s", "nope").Metadata())) }, `status.Code=Unknown .*IsNotFoundError=true`},
		"Logs unknown service":   {func() error { return errorOf(readLog(ctx, c, "nope", -1)) }, `Unknown .* "nope" was not registered`},
	}
	for target, says := range map[string]string{f.address(unknownHost): `Unavailable .* no route to host`, "nope.invalid": `Unavailable .* lookup nope.invalid`} {
		one, both := client.WithNode(ctx, target), client.WithNodes(ctx, f.address(cp1Host), target)
		calls["WithNode "+target+": Version"] = failingCall{func() error { return errorOf(c.Version(one)) }, says}
		calls["WithNode "+target+": COSI List"] = failingCall{listing(one, "k8s", k8s.NodenameType), says}
		calls["WithNode "+target+": Logs"] = failingCall{func() error { return errorOf(readLog(one, c, "kubelet", -1)) }, says}
		calls["WithNodes good,"+target+": Version"] = failingCall{func() error { return errorOf(c.Version(both)) }, `multierror.*` + says}
	}
	f.holdToRecording(t, "grpc-errors.txt", calls)
	f.holdToRecording(t, "grpc-worker.txt", etcdCalls(c, func() context.Context { return f.on(f.worker) }, `Unimplemented .* only available on control plane`))
	f.holdToRecording(t, "state-not-bootstrapped.txt", etcdCalls(c, func() context.Context { return within(t, 300*time.Millisecond) }, `DeadlineExceeded`))

	cp3 := f.add(4, standin.NodeConfig{Name: "cp3", ControlPlane: true})
	check(t, cp3.SetAPID(standin.APIDDead))
	f.holdToRecording(t, "fault-node-down.txt", map[string]failingCall{"Version": {func() error { return errorOf(c.Version(f.on(cp3))) }, `Unavailable .* i/o timeout`}})

	for _, empty := range [][2]string{{"k8s", strings.ToLower(k8s.NodenameType)}, {"runtime", k8s.NodenameType}} {
		if items := must(list(ctx, c, empty[0], empty[1]))(t).Items; len(items) != 0 {
			t.Errorf("%v: got %d items, want none", empty, len(items))
		}
	}
}

func TestSensitivityMatchesTheRecordedSweep(t *testing.T) {
	f := newRunningFixture(t, standin.Config{})
	sweep, c := squeeze(f.recording(t, "sweep.txt")), f.reader()
	definitions := must(safe.StateListAll[*meta.ResourceDefinition](f.on(f.cp1), c.COSI))(t)
	if definitions.Len() < 30 {
		t.Fatalf("only %d resource types are defined", definitions.Len())
	}
	for definition := range definitions.All() {
		spec := definition.TypedSpec()
		_, err := list(f.on(f.cp1), c, spec.DefaultNamespace, spec.Type)
		row := fmt.Sprintf(" %s ns=%s sensitivity=%q %s ", spec.Type, spec.DefaultNamespace, spec.Sensitivity, status.Code(err))
		// Of the types that the stand-in serves, a reader is refused only the machine's configuration.
		if refused := spec.Type == config.MachineConfigType; (err != nil) != refused || (spec.Sensitivity == meta.Sensitive) != refused {
			t.Errorf("a reader got%s(%v)", row, err)
		}
		if sweep != "" && !strings.Contains(sweep, row) {
			t.Errorf("the sweep has no row%s(%v)", row, err)
		}
	}
	wantStatus(t, errorOf(list(f.on(f.cp1), c, "config", config.MachineConfigType)), codes.PermissionDenied, "not authorized")
}

// exchange is a talosctl command, in which @ stands for the network, and a pattern for its output.
type exchange struct{ command, says string }

// replay runs recorded talosctl commands and wants the same output.
func (f *fixture) replay(t *testing.T, name string, exchanges []exchange) {
	t.Helper()
	transcript := f.recording(t, name)
	for _, e := range exchanges {
		command := strings.ReplaceAll(e.command, "@", strings.TrimSuffix(f.address(0), "0"))
		got, err := f.talosctl(t, standin.Credential{}, strings.Fields(command)...)
		if !regexp.MustCompile(e.says).MatchString(squeeze(got)) {
			t.Errorf("talosctl %s (%v): nothing matches %q in:\n%s", command, err, e.says, got)
		}
		if transcript == "" {
			continue
		}
		_, rest, found := strings.Cut(transcript, "$ talosctl "+command+"   # os:reader\n")
		if !found {
			t.Fatalf("%s does not hold %q", name, command)
		}
		want, exit, _ := strings.Cut(rest, "[exit ")
		if normalize(got) != normalize(want) || (err == nil) != strings.HasPrefix(exit, "0") {
			t.Errorf("%s, talosctl %s (%v):\n%s\nwant:\n%s", name, command, err, got, want)
		}
	}
}

func TestTalosctlPrintsWhatWasRecorded(t *testing.T) {
	const (
		noRows     = `^NODE [A-Z ]+$`
		refused    = `PermissionDenied .* not authorized`
		noRoute    = `Unavailable .* no route to host`
		notAWorker = `Unimplemented .* only available on control plane`
	)
	f := newFixture(t, standin.Config{}, standin.Container)
	f.replay(t, "state-not-bootstrapped.txt", []exchange{
		{"-n @2 service", `etcd Preparing \? .* kubelet Running OK`},
		{"-n @2 get staticpods", noRows},
		{"-n @2 get manifests", `05-flannel .* 10-kube-proxy`},
		{"-n @2 get manifeststatus -o yaml", `^$`},
		{"-n @2 logs etcd --tail 3", `"etcd" was not registered`},
	})

	f.cp1.SetService("etcd", standin.Service{State: standin.StateRunning, Health: standin.Healthy})
	f.replay(t, "healthy-controlplane.txt", []exchange{
		{"-n @2 service", `etcd Running OK`},
		{"-n @2 get staticpods", `kube-apiserver .* kube-controller-manager .* kube-scheduler`},
		{"-n @2 get staticpodstatus", `kube-system/kube-apiserver-cp1 \d+ True`},
		{"-n @2 get manifeststatus", `ManifestStatus manifests`},
		{"-n @2 get members", noRows},
		{"-n @2 get diagnostics", noRows},
	})
	f.replay(t, "healthy-worker.txt", []exchange{
		{"-n @5 service", `cri Running OK [^?]* successful \S+ kubelet Running OK`},
		{"-n @5 get staticpodstatus", noRows},
		{"-n @5 get manifests", noRows},
		{"-n @5 etcd status", notAWorker},
		{"-n @5 etcd members", notAWorker},
	})
	f.replay(t, "errors.txt", []exchange{
		{"-n @2 get machineconfig", refused},
		{"-n @2 get nope", `NotFound .* "nope" is not registered`},
		{"-n @2 get nodename nope", `NotFound .* doesn't exist`},
		{"-n @2 logs nope", `"nope" was not registered`},
		{"-n @2 service nope", `not registered on any nodes`},
		{"-n @2 read /etc/os-release", refused},
		{"-n @99 version --short", noRoute},
		{"-n @2,@99 service", noRoute + `.* apid Running`},
		{"-n @99 get machinestatus", noRoute},
		{"-e @5 -n @2 get machinetype", `PermissionDenied .* no request forwarding`},
		{"-n w1 get machinetype", `Unavailable .* lookup w1`},
		{"-n @2 service kubelet restart", refused},
	})
}
