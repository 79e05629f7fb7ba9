package read

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/protobuf/proto"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// cannedNode answers from fixed texts and replies.
type cannedNode struct {
	Client
	specs map[Key]map[string]string
	reply proto.Message
	log   string
}

func (c cannedNode) List(key Key, each func(Resource) error) (err error) {
	for id, spec := range c.specs[key] {
		err = errors.Join(err, each(Resource{ID: id, Spec: spec}))
	}
	return err
}

func (c cannedNode) Call(_ string, _, reply proto.Message) error {
	proto.Merge(reply, c.reply)
	return nil
}

func (c cannedNode) Log(_ state.Log, _ int, w io.Writer) error {
	_, err := io.WriteString(w, c.log)
	return err
}

func TestRoomThatAnotherPartitionTakesIsNotUnallocated(t *testing.T) {
	s, err := readStorage(&Job{Node: &state.TalosNode{}, Client: cannedNode{specs: map[Key]map[string]string{
		volumesKey:    {"EPHEMERAL": "{phase: ready, type: partition, location: /dev/sda4, parentLocation: /dev/sda, size: 10}", "/var/log": "{phase: ready, type: directory}"},
		disksKey:      {"sda": "{size: 100, bus_path: /pci0000:00/ata3/host2}", "sdb": "{transport: iscsi}", "loop1": "{}", "sr0": "{cdrom: true}"},
		partitionsKey: {"sda": "{size: 100}", "sda4": "{parent: sda, size: 10}", "sda5": "{parent: sda, size: 60}", "sdb1": "{parent: sdb, size: 5}"},
	}}})
	must(t, err)
	local, _ := s.Disk("sda")
	remote, _ := s.Disk("sdb")
	if s.Unallocated != 30 || len(s.Volumes) != 1 || len(s.Disks) != 2 || local.Port != "ata3" || local.Remote || !remote.Remote {
		t.Errorf("got %+v", s)
	}
}

func TestVolumesOfTalos19HaveNoType(t *testing.T) {
	volume, wanted, err := volumeOf(Resource{ID: "EPHEMERAL", Spec: "{phase: ready, location: /dev/sda6, parentLocation: /dev/sda}"})
	if err != nil || !wanted || volume.Disk != "sda" {
		t.Errorf("got %+v, %v, %v", volume, wanted, err)
	}
}

func TestOnlyTalossOwnVolumesAreMeasured(t *testing.T) {
	stat := func(device, at string) *machine.MountStat {
		return &machine.MountStat{Filesystem: device, MountedOn: at, Size: 10, Available: 1}
	}
	found, err := readFilesystems(&Job{Node: &state.TalosNode{}, Client: cannedNode{reply: &machine.MountsResponse{Messages: []*machine.Mounts{{Stats: []*machine.MountStat{
		stat("/dev/loop0", "/"), stat("/dev/sda4", "/var"), stat("/dev/sda4", "/var/lib/kubelet"), stat("/dev/sdb1", "/var/mnt/data"),
		stat("tmpfs", "/var/mnt/scratch"), stat("/dev/rbd0", "/var/lib/kubelet/pods/1/volumes/a"),
	}}}}}})
	must(t, err)
	if len(found) != 2 || found[0].Volume != state.EphemeralVolume || found[1].Volume != "/var/mnt/data" {
		t.Errorf("got %+v", found)
	}
}

func TestMountsThatHangAreAskedForRarely(t *testing.T) {
	var b backOff
	calls, hung := 0, errors.New("no answer")
	for range 1000 {
		if err := b.try(func() error { calls++; return hung }); !errors.Is(err, hung) {
			t.Fatalf("got %v", err)
		}
	}
	if calls > 20 {
		t.Errorf("%d calls in 1,000 intervals", calls)
	}
}

func TestKernelLinesFollowAStepOfTheClock(t *testing.T) {
	booted := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	// The kernel starts half a minute before Talos, by a clock that may be wrong.
	for name, kernelStart := range map[string]time.Time{"right": booted, "1970": time.Unix(1, 0).UTC(), "ahead": booted.Add(9 * time.Hour)} {
		n := &state.TalosNode{}
		n.Machine.Data.Booted = kernelStart.Add(30 * time.Second)
		lines, err := readKernel(&Job{Node: n, Client: cannedNode{
			reply: &machine.SystemStatResponse{Messages: []*machine.SystemStat{{BootTime: uint64(booted.Unix())}}},
			log:   fmt.Sprintf("kern:     err: [%s]: nvme nvme0: controller is down; will reset\n", kernelStart.Add(time.Hour).Format(time.RFC3339Nano)),
		}})
		if err != nil || len(lines) != 1 || lines[0].Time.Sub(booted.Add(time.Hour)).Abs() > time.Minute {
			t.Errorf("%s: got %v, %v", name, lines, err)
		}
	}
}

func TestLargestProcessesAreSummedWithoutTheirArguments(t *testing.T) {
	var text strings.Builder
	must(t, WriteLargestProcesses(cannedNode{reply: &machine.ProcessesResponse{Messages: []*machine.Process{{Processes: []*machine.ProcessInfo{
		{Command: "java", ResidentMemory: 3 << 20, Threads: 90, Args: "java hunter2"}, {Command: "php", ResidentMemory: 2 << 20}, {Command: "php", ResidentMemory: 2 << 20},
	}}}}}, &text))
	if got := text.String(); !strings.HasPrefix(got, state.ByMemory+`"php" holds 4 MiB`) || !strings.Contains(got, state.ByThreads+`"java" has 90`) || strings.Contains(got, "hunter2") {
		t.Errorf("got %s", got)
	}
}
