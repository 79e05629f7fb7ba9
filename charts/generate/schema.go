package main

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/taloshealthexporter/talos-health-exporter/alerts"
	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/alerting"
	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/monitor"
)

//go:embed schema.yaml
var schemaSource []byte

// A schema is one node of a JSON Schema, whose keywords take values of every type.
type schema = map[string]any

func valuesSchema(rules alerts.File) (string, error) {
	var root schema
	if err := yaml.Unmarshal(schemaSource, &root); err != nil {
		return "", fmt.Errorf("schema.yaml: %w", err)
	}
	var alertNames []string
	for _, alert := range rules.Alerts() {
		alertNames = append(alertNames, alert.Alert)
	}
	// Each of these tells the instances of a few alerts apart, and may be added to the others.
	instanceLabels := slices.DeleteFunc(alerting.IdentityLabels(alerting.Define(collector.Checks)), func(label string) bool { return label == "node" })
	// The source's own definitions were only anchors, and are expanded by now.
	root["definitions"] = schema{
		"collectorName": schema{"enum": collectorNames()},
		"alertName":     schema{"enum": alertNames},
		"usedLabel":     schema{"enum": slices.DeleteFunc(usedLabels(rules), func(label string) bool { return slices.Contains(instanceLabels, label) })},
		"instanceLabel": schema{"enum": instanceLabels},
		"config":        schemaOf(reflect.TypeFor[config.Config]()),
	}
	root["$comment"] = notice
	closeObjects(root)
	text, err := json.MarshalIndent(root, "", "  ")
	return string(text) + "\n", err
}

func closeObjects(node schema) {
	if _, listed := node["properties"]; listed {
		node["additionalProperties"] = false
		if node["type"] == nil {
			node["type"] = "object"
		}
	}
	for _, child := range node {
		if child, is := child.(schema); is {
			closeObjects(child)
		}
	}
}

// usedLabels are those of the metrics and of the rules.
func usedLabels(rules alerts.File) []string {
	labels := []string{"alertname", "alertstate", "node", "reason"}
	for _, desc := range monitor.Metrics() {
		labels = append(labels, desc.Labels...)
	}
	for _, group := range rules.Groups {
		for _, rule := range group.Rules {
			labels = slices.AppendSeq(labels, maps.Keys(rule.Labels))
		}
	}
	slices.Sort(labels)
	return slices.Compact(labels)
}

// schemaOf gives the configuration's keys and types, so that a typo fails the
// upgrade instead of the new pod. Ranges are left to the exporter.
func schemaOf(t reflect.Type) schema {
	switch {
	case t == reflect.TypeFor[time.Duration](), t == reflect.TypeFor[config.Duration](), t == reflect.TypeFor[config.End](), t.Kind() == reflect.String:
		return schema{"type": "string"}
	case t == reflect.TypeFor[config.HTTP]():
		return schema{"type": "object"}
	case t.Kind() == reflect.Pointer:
		return schemaOf(t.Elem())
	case t.Kind() == reflect.Map:
		return schema{"type": "object", "additionalProperties": schemaOf(t.Elem())}
	case t.Kind() == reflect.Slice:
		return schema{"type": "array", "items": schemaOf(t.Elem())}
	case t.Kind() == reflect.Struct:
		properties := schema{}
		for field := range t.Fields() {
			properties[field.Tag.Get("yaml")] = schemaOf(field.Type)
		}
		return schema{"properties": properties}
	case t.Kind() == reflect.Bool:
		return schema{"type": "boolean"}
	case t.Kind() == reflect.Int:
		return schema{"type": "integer"}
	}
	return schema{"type": "number"}
}
