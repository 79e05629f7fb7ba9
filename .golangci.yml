version: "2"
run:
  timeout: 20m
linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - unconvert
  settings:
    depguard:
      # Each rule keeps one layer out of all those below it.
      rules:
        below-finding:
          files: ["**/{internal/redact,internal/metric,internal/textfile}/**", "!$test"]
          deny:
            - {pkg: github.com/taloshealthexporter/talos-health-exporter/internal/finding, desc: imports run one way}
        below-cause:
          files: ["**/{internal/redact,internal/metric,internal/textfile,internal/finding}/**", "!$test"]
          deny:
            - {pkg: github.com/taloshealthexporter/talos-health-exporter/internal/cause, desc: imports run one way}
            - {pkg: github.com/taloshealthexporter/talos-health-exporter/internal/config, desc: imports run one way}
        below-admission:
          files: ["**/{internal/redact,internal/metric,internal/textfile,internal/finding,internal/cause,internal/config}/**", "!$test"]
          deny:
            - {pkg: github.com/taloshealthexporter/talos-health-exporter/internal/admission, desc: imports run one way}
        below-state:
          files: ["**/{internal/redact,internal/metric,internal/textfile,internal/finding,internal/cause,internal/config,internal/admission}/**", "!$test"]
          deny:
            - {pkg: github.com/taloshealthexporter/talos-health-exporter/internal/state, desc: imports run one way}
        below-check:
          files: ["**/{internal/redact,internal/metric,internal/textfile,internal/finding,internal/cause,internal/config,internal/admission,internal/state}/**", "!$test"]
          deny:
            - {pkg: github.com/taloshealthexporter/talos-health-exporter/internal/check, desc: imports run one way}
            - {pkg: github.com/taloshealthexporter/talos-health-exporter/internal/source, desc: imports run one way}
        below-collector:
          files: ["**/{internal/redact,internal/metric,internal/textfile,internal/finding,internal/cause,internal/config,internal/admission,internal/state,internal/check,internal/source}/**", "!$test"]
          deny:
            - {pkg: github.com/taloshealthexporter/talos-health-exporter/collector, desc: imports run one way}
        below-alerting:
          files: ["**/{internal/redact,internal/metric,internal/textfile,internal/finding,internal/cause,internal/config,internal/admission,internal/state,internal/check,internal/source,collector}/**", "!$test"]
          deny:
            - {pkg: github.com/taloshealthexporter/talos-health-exporter/internal/alerting, desc: imports run one way}
            - {pkg: github.com/taloshealthexporter/talos-health-exporter/internal/explain, desc: imports run one way}
            - {pkg: github.com/taloshealthexporter/talos-health-exporter/internal/report, desc: imports run one way}
        below-monitor:
          files: ["**/{internal/redact,internal/metric,internal/textfile,internal/finding,internal/cause,internal/config,internal/admission,internal/state,internal/check,internal/source,collector,internal/alerting,internal/explain,internal/report}/**", "!$test"]
          deny:
            - {pkg: github.com/taloshealthexporter/talos-health-exporter/internal/monitor, desc: imports run one way}
            - {pkg: github.com/taloshealthexporter/talos-health-exporter/internal/notify, desc: imports run one way}
        below-server:
          files: ["**/{internal/redact,internal/metric,internal/textfile,internal/finding,internal/cause,internal/config,internal/admission,internal/state,internal/check,internal/source,collector,internal/alerting,internal/explain,internal/report,internal/monitor,internal/notify}/**", "!$test"]
          deny:
            - {pkg: github.com/taloshealthexporter/talos-health-exporter/internal/server, desc: imports run one way}
        sources-do-not-judge:
          files: ["**/internal/source/**", "!$test"]
          deny:
            - {pkg: github.com/taloshealthexporter/talos-health-exporter/internal/check, desc: a source only fills the state}
        notify-only-tells:
          files: ["**/internal/notify/**", "!$test"]
          deny:
            - {pkg: github.com/taloshealthexporter/talos-health-exporter/internal/source, desc: it sends what alerting has decided}
            - {pkg: github.com/taloshealthexporter/talos-health-exporter/internal/state, desc: it sends what alerting has decided}
        no-io:
          files: ["**/{collector,internal/finding,internal/cause,internal/admission,internal/state,internal/check,internal/alerting,internal/explain,internal/report}/**", "!$test"]
          deny:
            - {pkg: github.com/taloshealthexporter/talos-health-exporter/internal/source, desc: only sources call a cluster}
            - {pkg: k8s.io/client-go, desc: only sources call a cluster}
            - {pkg: google.golang.org/grpc, desc: only sources call a cluster}
            - {pkg: github.com/siderolabs/talos/pkg/machinery/client, desc: only sources call a cluster}
            - {pkg: github.com/cosi-project/runtime, desc: only sources call a cluster}
            - {pkg: net/http, desc: only sources call a cluster}
  exclusions:
    presets:
      - std-error-handling
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable:
    - gofmt
