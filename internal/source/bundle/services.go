package bundle

import (
	"errors"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/protobuf/types/known/timestamppb"
)

func (n *node) services() (*machine.ServiceList, error) {
	list := &machine.ServiceList{}
	for _, name := range slices.Sorted(maps.Keys(n.files)) {
		if !strings.HasPrefix(name, servicesFolder) || path.Ext(name) != ".state" {
			continue
		}
		text, err := n.files.text(name, maxText/4)
		service := parseService(text, n.now)
		if err == nil && (service.GetId() == "" || service.GetState() == "") {
			err = errors.New("it is not the state of a service")
		}
		if err != nil {
			return nil, n.damaged(name, err)
		}
		list.Services = append(list.Services, service)
	}
	// One that is missing would pass for a service that Talos has not started.
	if !n.complete {
		return nil, ErrNotSaved
	}
	return list, nil
}

var (
	serviceRow = regexp.MustCompile(`(?m)^(ID|STATE|HEALTH|LAST HEALTH MESSAGE)[ \t]+(.*?)[ \t]*$`)
	// The text of an event can span lines.
	serviceEvent = regexp.MustCompile(`(?ms)\[(\w+)\]: (.*?) \((-?[\d.hmsµn]+) ago\)[ \t]*$`)
)

// parseService reads what talosctl service prints, whose events have only ages.
func parseService(text string, now time.Time) *machine.ServiceInfo {
	head, events, _ := strings.Cut(text, "\nEVENTS")
	rows := map[string]string{}
	for _, row := range serviceRow.FindAllStringSubmatch(head, -1) {
		rows[row[1]] = row[2]
	}
	health := &machine.ServiceHealth{Healthy: rows["HEALTH"] == "OK", Unknown: rows["HEALTH"] == "?", LastMessage: rows["LAST HEALTH MESSAGE"]}
	service := &machine.ServiceInfo{Id: rows["ID"], State: rows["STATE"], Health: health, Events: &machine.ServiceEvents{}}

	passed := false
	for _, match := range slices.Backward(serviceEvent.FindAllStringSubmatch(events, -1)) {
		age, _ := time.ParseDuration(match[3])
		event := &machine.ServiceEvent{State: match[1], Msg: strings.Join(strings.Fields(match[2]), " "), Ts: timestamppb.New(now.Add(-age))}
		service.Events.Events = append(service.Events.Events, event)
		// A service has been unhealthy since whatever followed its last good check.
		if passed || health.LastChange == nil {
			health.LastChange = event.Ts
		}
		passed = event.Msg == "Health check successful"
	}
	return service
}
