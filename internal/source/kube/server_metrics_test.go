package kube

import (
	"compress/gzip"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/sandbox"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const exposition = `etcd_request_duration_seconds_bucket{operation="create",le="0.6"} 7
etcd_request_duration_seconds_bucket{operation="create",le="+Inf"} 10
`

func TestMetricsAreReadCompressedUnlessOnce(t *testing.T) {
	t.Parallel()
	api := newFakeAPI(t)
	var reads atomic.Int32
	padding := strings.Repeat("other 1\n", 1<<17)
	api.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path != "/metrics" || r.Header.Get("Accept-Encoding") != "gzip" {
			return false
		}
		reads.Add(1)
		w.Header().Set("Content-Encoding", "gzip")
		compressed := gzip.NewWriter(w)
		_, _ = fmt.Fprint(compressed, padding, exposition)
		return compressed.Close() == nil
	})
	options := api.options(state.APIServerCounts)
	options.Once = true
	if view := run(t, options).Snapshot().APIServerCounts; view.Err() != nil || view.Data != nil || reads.Load() != 0 {
		t.Errorf("got %+v after %d reads", view, reads.Load())
	}

	options.Once = false
	s := run(t, options)
	view := s.Snapshot().APIServerCounts
	if view.Err() != nil || len(view.Data) != 1 || view.Data[0].Address != api.address() || view.Data[0].SlowEtcdWrites.Total != 3 {
		t.Errorf("got %+v", view)
	}
	if received := testutil.ToFloat64(s.ResponseBytes); received == 0 || received > float64(len(padding))/10 {
		t.Errorf("%v bytes were counted", received)
	}

	api.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		return r.URL.Path == "/metrics" && refuse(w, 403, "")
	})
	wantError(t, run(t, options).Snapshot().APIServerCounts.Err(), "get /metrics from "+api.address()+": 403")
}

func TestMetricsAreUnreadUntilThereAreEnoughSamples(t *testing.T) {
	t.Parallel()
	api, proceed := newFakeAPI(t), make(chan struct{}, state.LastingSamples)
	var reads atomic.Int32
	api.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path != "/metrics" {
			return false
		}
		select {
		case <-proceed:
			_, _ = fmt.Fprintln(w, `etcd_request_errors_total{operation="update"}`, reads.Add(1))
		case <-r.Context().Done():
		}
		return true
	})
	options := api.options(state.APIServerCounts)
	options.AwaitSamples, options.MetricsInterval = true, time.Millisecond
	proceed <- struct{}{}
	s := run(t, options)
	for rises := 1; rises < state.LastingSamples; rises++ {
		wantError(t, s.Snapshot().APIServerCounts.Err(), "it takes 4 samples")
		proceed <- struct{}{}
		eventually(t, "the sample is taken", func() bool { return s.Snapshot().APIServerCounts.Data[0].FailedEtcdWrites.Intervals == rises })
	}
	check(t, s.Snapshot().APIServerCounts.Err())
}

func TestOneLookReadsTheSizeOfAStaticEtcd(t *testing.T) {
	t.Parallel()
	api := newFakeAPI(t)
	api.add(sandbox.Pods, newEtcdMirror(corev1.Container{Command: []string{"etcd"}}))
	var reads atomic.Int32
	api.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		// The first answer lacks it, as when etcd is slow.
		if r.URL.Path == "/metrics" && reads.Add(1) == 1 {
			_, _ = fmt.Fprint(w, exposition)
		} else if r.URL.Path == "/metrics" {
			_, _ = fmt.Fprintln(w, `apiserver_storage_size_bytes{cluster="etcd-0"} 4096`)
		}
		return r.URL.Path == "/metrics"
	})
	options := api.options(state.APIServerCounts)
	options.Once = true
	if view := run(t, options).Snapshot().APIServerCounts; len(view.Current()) != 1 || view.Data[0].EtcdSizeBytes != 4096 {
		t.Errorf("got %+v", view)
	}
}

func newEtcdMirror(container corev1.Container) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "etcd-cp1", Annotations: map[string]string{corev1.MirrorPodAnnotationKey: "hash"}},
		Spec:       corev1.PodSpec{NodeName: "cp1", Containers: []corev1.Container{container}},
	}
}

func TestEtcdQuota(t *testing.T) {
	fromEnv := []corev1.EnvVar{{Name: "ETCD_QUOTA_BACKEND_BYTES", Value: "500"}}
	for _, test := range []struct {
		command string
		env     []corev1.EnvVar
		want    int64
	}{
		{"etcd --data-dir=/var/lib/etcd", nil, 2 << 30},
		{"etcd --quota-backend-bytes=8589934592", nil, 8 << 30},
		{"etcd -quota-backend-bytes 1 --quota-backend-bytes 700", nil, 700},
		{"etcd --quota-backend-bytes=0", nil, 2 << 30},
		{"etcd --quota-backend-bytes=-1", nil, 0},
		{"etcd --quota-backend-bytes=$(QUOTA)", nil, 0},
		{"etcd --config-file=/etc/etcd.yaml", fromEnv, 0},
		{"/usr/local/bin/etcd", fromEnv, 500},
		{"sh -c run-etcd.sh", nil, 0},
	} {
		if got := slimMirrorPod(newEtcdMirror(corev1.Container{Command: strings.Fields(test.command), Env: test.env})).EtcdQuotaBytes; got != test.want {
			t.Errorf("%s: got %d, want %d", test.command, got, test.want)
		}
	}
}

func TestOneLookReadsTheCallsOfAWebhookWithAURL(t *testing.T) {
	t.Parallel()
	api := newFakeAPI(t)
	api.add(validatingWebhooks, &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "policy"},
		Webhooks:   []admissionv1.ValidatingWebhook{{Name: "check.example.com", Rules: make([]admissionv1.RuleWithOperations, 1)}},
	})
	api.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/metrics" {
			_, _ = fmt.Fprintln(w, `apiserver_admission_webhook_admission_duration_seconds_count{name="check.example.com",type="validating"} 4`)
		}
		return r.URL.Path == "/metrics"
	})
	options := api.options(state.Webhooks, state.APIServerCounts)
	options.Once = true
	if view := run(t, options).Snapshot().APIServerCounts; len(view.Current()) != 1 || view.Data[0].Webhooks[state.WebhookKey{Name: "check.example.com"}].All.Total != 4 {
		t.Errorf("got %+v", view)
	}
}
