# No Prometheus: the exporter notifies by itself, here from the pod network.
hostNetwork: false
notify:
  existingSecret: notify
config:
  notify:
    when: always
    repeat_interval: 2h
    labels: {team: platform}
    receivers:
      - {type: slack, url_file: /etc/notify/slack-url}
      - type: ntfy
        url_file: /etc/notify/ntfy-url
        http_config:
          follow_redirects: false
          authorization: {credentials_file: /etc/notify/ntfy-token}
    heartbeat: {url_file: /etc/notify/heartbeat-url}
