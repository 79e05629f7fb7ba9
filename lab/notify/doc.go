// Package notify tests the exporter's own notifications, with and without a real Prometheus and Alertmanager.
package notify
