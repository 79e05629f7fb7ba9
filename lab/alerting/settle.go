package alerting

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/lab/process"
)

// Settle waits until the rules have seen what the exporter now reports, no
// alert is pending, and each one that fires has been sent or inhibited.
func (s *Stack) Settle(ctx context.Context) error {
	// By the scrape after the next, the rules have had their turn.
	seen := time.Now().Add(3 * s.speed.Of(scrapeInterval))
	quiet := fmt.Sprintf(`timestamp(up) > %d unless on () (talos_health:alert unless ignoring (alertstate, severity, collector) ALERTS{alertstate="firing"})`, seen.Unix())
	return process.Poll(ctx, func(ctx context.Context) error {
		if err := s.Holds(ctx, quiet); err != nil {
			return errors.Join(errors.New("an alert is still pending"), err)
		}
		firing, err := s.Query(ctx, `ALERTS{alertstate="firing"}`, time.Now())
		if err != nil {
			return err
		}
		body, err := get(ctx, s.AlertmanagerURL+"/api/v2/alerts")
		if err != nil {
			return err
		}
		var active []struct {
			Fingerprint string
			Status      struct{ State string }
		}
		if err := json.Unmarshal(body, &active); err != nil {
			return err
		}
		if len(active) != len(firing) {
			return fmt.Errorf("%d alerts fire, and Alertmanager has %d", len(firing), len(active))
		}
		sent := s.Notifications()
		for _, alert := range active {
			if alert.Status.State != "suppressed" && !slices.ContainsFunc(sent, func(n Notification) bool { return n.Fingerprint == alert.Fingerprint }) {
				return errors.New("an alert has not been sent yet")
			}
		}
		return nil
	})
}
