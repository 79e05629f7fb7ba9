package notify

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/alerting"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
)

var testAlert = alerting.NewDefinition(check.Alert{
	Name:        "TalosHealthNotifyTest",
	Summary:     "This is a test of talos-health-exporter.",
	Description: "Someone ran notify-test. Nothing is wrong.",
})

// Try sends a test message to each receiver, once, and returns their results in order.
func Try(ctx context.Context, c config.Notify, cluster string) []error {
	instance := alerting.Instance{Alert: testAlert, Text: alerting.Text{Next: alerting.CheckCommand}}
	in := incident{cluster: cluster, labels: c.Labels}
	m := &message{cluster: cluster, alerts: []alert{{Instance: instance, labels: in.labelsWith(instance.Labels()), began: time.Now()}}}

	results := make([]error, len(c.Receivers))
	var senders sync.WaitGroup
	for i, r := range c.Receivers {
		senders.Go(func() {
			if failed := send(ctx, endpointOf(r), r.Type, r.Name, m); failed != nil {
				results[i] = errors.New(failed.reason)
			}
		})
	}
	senders.Wait()
	return results
}
