# What the alerts share. KEY stands for the labels that tell one alert from another, and
# PROBED for the alerts that a replica may overrule.
#
# No rule joins a scraped series with a recorded one, or needs its neighbour's result from the same
# evaluation: vmalert adds its external labels to what it records, and stores that later.

# A cluster that now reports under another name has not gone missing.
- record: talos_health:renamed
  expr: |
    group by (cluster) (
      present_over_time(talos_health_cluster_info[1d])
        and on (id) talos_health_cluster_info
        unless on (cluster) talos_health_build_info
    )

# 1 where an alert may start, and 0 where it may only go on. Of a fault that could be the exporter's
# own network, every replica that can tell must agree.
- record: talos_health:alert_seen
  expr: |
    max by (KEY) (label_replace(
      talos_health_alert unless on (RAW_KEY) (
        count by (RAW_KEY) (talos_health_alert{alertname=~"PROBED"})
          < on (cluster, alertname) group_left () sum by (cluster, alertname) (talos_health_alert_judged{alertname=~"PROBED"})
        unless on (cluster, alertname, object_node) talos_health_alert_unjudged
      ), "node", "$1", "object_node", "(.*)"
    ))

# What no replica can judge. A firing alert is kept for an hour (0). A pending one keeps its wait for
# two minutes (1), but not while the exporter runs blind, or a passing fault would fire for having
# been the last thing seen.
- record: talos_health:alert_unjudged
  expr: |
    (
      group by (cluster, alertname) (present_over_time(talos_health_alert_judged[2m]))
        unless on (cluster, alertname) (talos_health_alert_judged == 0 and talos_health_alert_judged offset 30s == 0)
      or 0 * (max by (cluster, alertname) (max_over_time(talos_health_alert_judged[1h])) == 1)
    )
    unless on (cluster, alertname) talos_health_alert_judged == 1
    unless on (cluster) talos_health:renamed

# The same for one node, when every replica that judges the alert has had to leave that node out.
- record: talos_health:alert_unjudged_node
  expr: |
    count by (cluster, alertname, node) (label_replace(talos_health_alert_unjudged, "node", "$1", "object_node", "(.*)"))
      >= on (cluster, alertname) group_left () sum by (cluster, alertname) (talos_health_alert_judged)

# Each alert that is pending or firing, with the time when it became due. A mute, or going blind,
# keeps an alert from starting, and never ends one.
- record: talos_health:alert
  expr: |
    (min by (KEY) (talos_health:alert) or floor(time() * group by (KEY) (talos_health:alert_seen)))
    and on (KEY) (
      talos_health:alert_seen == 1
      or talos_health:alert and on (cluster, alertname) talos_health:alert_unjudged == 1
      or ALERTS{alertstate="firing"} and on (KEY) talos_health:alert_seen
      or ALERTS{alertstate="firing"} and on (cluster, alertname) talos_health:alert_unjudged
      or ALERTS{alertstate="firing"} and on (cluster, alertname, node) talos_health:alert_unjudged_node
    )

# No expression reads this, so a new cause changes an alert's text, and never its identity.
- record: talos_health:alert_info
  expr: |
    max by (KEY, why, detail, next) (label_replace(talos_health_alert_info, "node", "$1", "object_node", "(.*)"))

- record: talos_health:held
  expr: |
    ALERTS and on (KEY) (talos_health:alert unless on (KEY) talos_health:alert_seen)

- record: talos_health:mute
  expr: |
    min by (cluster, node, reason) (label_replace(talos_health_mute, "node", "$1", "object_node", "(.*)"))
