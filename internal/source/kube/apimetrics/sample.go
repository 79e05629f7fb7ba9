package apimetrics

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const (
	maxWebhooks     = 256
	maxMetricsBytes = 1 << 30
	maxDeprecated   = 256
	maxBuckets      = 64
)

// A counterID names one sum of a server's counters.
type counterID struct {
	kind    counterKind
	webhook state.WebhookKey
}

type counterKind int

const (
	etcdWrites counterKind = iota
	slowEtcdWrites
	failedEtcdWrites
	failedOpen
	failedClosed
	webhookCalls
	counterKinds
)

// A sample is one read of /metrics.
type sample struct {
	// process is the server's start time, which tells one process from another.
	process    float64
	counters   map[counterID]float64
	slowWrite  time.Duration
	etcdSize   int64
	deprecated []state.DeprecatedAPI
}

// readSample picks lines from the text format as it streams by. A general
// parser would hold all of it, and that can be tens of megabytes.
func readSample(body io.Reader, slowWrite time.Duration) (*sample, error) {
	p := sampleParser{sample: sample{counters: map[counterID]float64{}}, buckets: map[float64]float64{}}
	reader := bufio.NewReaderSize(io.LimitReader(body, maxMetricsBytes), 64<<10)
	for inLongLine := false; ; {
		line, more, err := reader.ReadLine()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		if !more && !inLongLine {
			p.add(line)
		}
		inLongLine = more
	}
	if !p.recognised {
		return nil, errors.New("the answer has none of kube-apiserver's metrics")
	}
	p.countSlowWrites(slowWrite)
	return &p.sample, nil
}

type sampleParser struct {
	sample
	// buckets are the writes to etcd, by upper bound.
	buckets map[float64]float64
	// webhooks is how many counters each kind has.
	webhooks   [counterKinds]int
	recognised bool
}

// add reads only the operation of an etcd series, so the labels that name its
// resource, which changed in 1.34, make no difference.
func (p *sampleParser) add(line []byte) {
	end := bytes.IndexAny(line, "{ ")
	if end < 0 {
		return
	}
	switch string(line[:end]) {
	case "process_start_time_seconds":
		p.process = sampleValue(line)
	case "etcd_request_duration_seconds_bucket":
		if isEtcdWrite(line) {
			bound, err := strconv.ParseFloat(string(labelValue(line, "le")), 64)
			if _, known := p.buckets[bound]; err == nil && (known || len(p.buckets) < maxBuckets) {
				p.buckets[bound] += sampleValue(line)
			}
		}
	case "etcd_request_errors_total":
		if isEtcdWrite(line) {
			p.counters[counterID{kind: failedEtcdWrites}] += sampleValue(line)
		}
	case "apiserver_storage_size_bytes":
		// The first etcd cluster is the main one. Its label was renamed in 1.30.
		if bytes.Contains(line, []byte(`"etcd-0"`)) {
			p.etcdSize = int64(sampleValue(line))
		}
	case "apiserver_admission_webhook_admission_duration_seconds_count":
		p.addWebhook(webhookCalls, line)
	case "apiserver_admission_webhook_fail_open_count":
		p.addWebhook(failedOpen, line)
	case "apiserver_admission_webhook_rejection_count":
		if string(labelValue(line, "error_type")) != "no_error" {
			p.addWebhook(failedClosed, line)
		}
	case "apiserver_requested_deprecated_apis":
		p.addDeprecated(line)
	case "apiserver_request_total":
	default:
		return
	}
	p.recognised = true
}

func (p *sampleParser) addWebhook(kind counterKind, line []byte) {
	id := counterID{kind, state.WebhookKey{Name: redact.Name(string(labelValue(line, "name"))), Mutating: string(labelValue(line, "type")) == "admit"}}
	if _, known := p.counters[id]; !known {
		if p.webhooks[kind]++; p.webhooks[kind] > maxWebhooks {
			return
		}
	}
	p.counters[id] += sampleValue(line)
}

func (p *sampleParser) addDeprecated(line []byte) {
	label := func(name string) string { return redact.Name(string(labelValue(line, name))) }
	api := state.DeprecatedAPI{Group: label("group"), Version: label("version"), Resource: label("resource"), RemovedIn: state.MinorOf(label("removed_release"))}
	if api.RemovedIn > 0 && sampleValue(line) > 0 && len(p.deprecated) < maxDeprecated && !slices.Contains(p.deprecated, api) {
		p.deprecated = append(p.deprecated, api)
	}
}

// countSlowWrites uses the nearest bound that is not above slowWrite, or the lowest.
func (p *sampleParser) countSlowWrites(slowWrite time.Duration) {
	p.slowWrite = slowWrite
	chosen, lowest := 0.0, math.Inf(1)
	for bound := range p.buckets {
		if lowest = min(lowest, bound); bound <= slowWrite.Seconds()+1e-9 {
			chosen = max(chosen, bound)
		}
	}
	if chosen = max(chosen, lowest); math.IsInf(chosen, 1) {
		return
	}
	all := p.buckets[math.Inf(1)]
	p.counters[counterID{kind: etcdWrites}] = all
	p.counters[counterID{kind: slowEtcdWrites}] = max(all-p.buckets[chosen], 0)
	p.slowWrite = time.Duration(math.Round(chosen * float64(time.Second)))
}

func isEtcdWrite(line []byte) bool {
	switch string(labelValue(line, "operation")) {
	case "create", "update", "delete":
		return true
	}
	return false
}

// labelValue does not unescape, since no label that is read here can hold a quote.
func labelValue(line []byte, name string) []byte {
	for _, before := range []string{"{", ","} {
		if _, rest, found := bytes.Cut(line, []byte(before+name+`="`)); found {
			value, _, _ := bytes.Cut(rest, []byte(`"`))
			return value
		}
	}
	return nil
}

// sampleValue returns 0 for anything that a counter cannot be.
func sampleValue(line []byte) float64 {
	rest := line[max(bytes.LastIndexByte(line, '}'), 0):]
	fields := bytes.Fields(rest)
	if len(fields) < 2 {
		return 0
	}
	value, err := strconv.ParseFloat(string(fields[1]), 64)
	if err != nil || math.IsNaN(value) || value < 0 || value > 1<<53 {
		return 0
	}
	return value
}
