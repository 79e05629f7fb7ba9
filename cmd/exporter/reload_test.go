package main

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestHangupReloadsTheConfiguration(t *testing.T) {
	h := newHome(t)
	cmd := h.command("--kubeconfig=dead-cluster --config.file=valid.yaml --web.listen-address=127.0.0.1:0 --log.format=json")
	var listening struct{ Address string }
	if err := json.Unmarshal([]byte(h.startUntil(cmd, "Listening on")), &listening); err != nil {
		t.Fatal(err)
	}
	get := func(path string) string {
		response, err := http.Get("http://" + listening.Address + path)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return string(body)
	}
	for _, step := range []struct{ config, successful, ratio string }{
		{"thresholds: {etcd_space_ratio: 0.5}", "1", "0.5"},
		{"thresholds: {etcd_space_ratio: 7}", "0", "0.5"},
		{"silences: [{problem: apiserver_down, reason: on purpose}]\nnotify: {receivers: [{name: added-later, type: ntfy, url: 'http://" + h.taken + "/topic'}]}", "1", "0.8"},
	} {
		if err := os.WriteFile(filepath.Join(h.dir, "valid.yaml"), []byte(step.config), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := cmd.Process.Signal(syscall.SIGHUP); err != nil {
			t.Fatal(err)
		}
		// The command's own timeout ends a wait in vain.
		for metrics := ""; !strings.Contains(metrics, "config_last_reload_successful "+step.successful+"\n") ||
			!strings.Contains(metrics, "etcd_space_threshold_ratio "+step.ratio+"\n"); metrics = get("/metrics") {
			time.Sleep(20 * time.Millisecond)
		}
	}
	for !strings.Contains(get("/api/v1/findings"), "on purpose") || !strings.Contains(get("/metrics"), "added-later") {
		time.Sleep(20 * time.Millisecond)
	}
	if code := h.endWith(cmd, syscall.SIGTERM); code != 0 {
		t.Errorf("exit code %d", code)
	}
}
