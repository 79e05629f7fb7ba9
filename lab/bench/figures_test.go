package bench

import (
	"context"
	"flag"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos"
)

var (
	scale  = flag.Float64("scale", 1, "multiplies the number of nodes, and with it that of pods; the targets are for 1")
	window = flag.Duration("window", talos.DefaultSlowInterval, "how long the quiet cluster is watched; the default holds every slow read once")
)

const mebibyte = 1 << 20

func scaled(count int) int { return max(int(float64(count)**scale), 10) }

// sheet prints figures as they are measured.
type sheet struct{ *testing.B }

var began = time.Now()

func (s sheet) heading(format string, args ...any) {
	load, _, _ := strings.Cut(string(must(os.ReadFile("/proc/loadavg"))), " ")
	fmt.Printf("\n%s (at %s, load average %s)\n", fmt.Sprintf(format, args...), time.Since(began).Round(time.Second), load)
}

func (s sheet) note(what string, value float64, unit string) { s.print(what, value, unit, "") }

func (s sheet) atMost(what string, value float64, unit string, limit float64) {
	s.judge(what, value, unit, "at most "+digits(limit), value <= limit)
}

func (s sheet) atLeast(what string, value float64, unit string, limit float64) {
	s.judge(what, value, unit, "at least "+digits(limit), value >= limit)
}

func (s sheet) judge(what string, value float64, unit, target string, met bool) {
	if !met {
		s.Errorf("%s: %s %s, and the target is %s", what, digits(value), unit, target)
		target += "  MISSED"
	}
	s.print(what, value, unit, target)
}

func (sheet) print(what string, value float64, unit, target string) {
	fmt.Println(strings.TrimRight(fmt.Sprintf("  %-52s %9s %-8s %s", what, digits(value), unit, target), " "))
}

func digits(value float64) string {
	if value >= 100 || value == math.Trunc(value) {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}

func percentile(samples []time.Duration, share float64) time.Duration {
	return slices.Sorted(slices.Values(samples))[int(math.Ceil(share*float64(len(samples))))-1]
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// peakMiB is the most memory that a process has had resident, its code included.
func peakMiB(pid int) float64 {
	_, rest, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))), "VmHWM:")
	return must(strconv.ParseFloat(strings.Fields(rest)[0], 64)) / 1024
}

// cpuTime is the user and system time of a process.
func cpuTime(pid int) time.Duration {
	const tick, utime, stime = 10 * time.Millisecond, 11, 12
	stat := string(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))))
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	return time.Duration(must(strconv.Atoi(fields[utime]))+must(strconv.Atoi(fields[stime]))) * tick
}

// await asks once a second, which costs the program that is measured little.
func (s sheet) await(what string, try func(context.Context) error) {
	s.Helper()
	const waitLimit = 8 * time.Minute
	for deadline := time.Now().Add(waitLimit); ; time.Sleep(time.Second) {
		err := try(s.Context())
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			s.Fatalf("waited %s for %s: %.2000s", waitLimit, what, err)
		}
	}
}

// The lab's processes end with this one, so a failed step may simply panic.
func must[T any](value T, err error) T {
	noError(err)
	return value
}

func noError(err error) {
	if err != nil {
		panic(err)
	}
}
