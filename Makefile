# `make help` lists the targets. Each fetches the programs that it needs into
# .tools, unless they are on PATH.

BINARY   := bin/talos-health-exporter
VERSION  ?= $(shell cat VERSION)
REVISION ?= $(shell git rev-parse --short HEAD 2>/dev/null)
STAMP    := -X github.com/prometheus/common/version.Version=$(VERSION) -X github.com/prometheus/common/version.Revision=$(REVISION)

TOOLS    := go -C lab run ./cmd/tools
LAB      := LAB_EXPORTER=$(CURDIR)/$(BINARY) go -C lab
LAB_TEST := $(LAB) test -count=1 -timeout 60m

# The tests of lab/alerting that need only Prometheus 2's promtool, which is not built from source.
RULE_TESTS := ^Test(Promtool|.*UseWhatIsExported|SchemaFindsFaults)$$
# test-lab runs every package of the lab that no other target does.
OWN_TARGET := release|faults|page|kubelet

.NOTPARALLEL:
.PHONY: build demo demo-alerts test test-unit test-race test-rules test-release update-goldens test-e2e test-lab test-faults \
	test-page test-kubelet test-k8s-1.29 test-admission test-evictions test-waits fuzz soak bench lint generate dist lab-programs clean help

build: ## Build bin/talos-health-exporter; needs only Go
	go build -ldflags '$(STAMP)' -o $(BINARY) ./cmd/exporter

demo: ## Play the incidents on a local control plane, then serve until Ctrl-C
	@scripts/demo

demo-alerts: ## The same with Prometheus and Alertmanager, printing the notifications
	@scripts/demo --alerts

test: test-unit test-rules test-release ## Run the unit and rule tests, and the core incidents on the lab

test-unit: ## Run the unit tests; needs only Go
	go test ./...

test-race: ## Run the packages that have goroutines under the race detector; needs a C compiler
	CGO_ENABLED=1 go test -race ./cmd/... ./internal/monitor ./internal/notify ./internal/server ./internal/source/kube/... ./internal/source/talos/...

test-rules: ## Test the alert rules with promtool
	$(TOOLS) promtool2
	$(LAB_TEST) ./alerting -run '$(RULE_TESTS)'

test-release: build lab-programs ## Hold the core incidents to the goldens, and the exporter to what was released
	$(TOOLS) promtool2
	$(LAB_TEST) ./release

update-goldens: build lab-programs ## Rewrite lab/release/testdata/golden from the exporter's output
	$(LAB_TEST) ./release -run TestCoreIncidents -update

test-e2e: test-faults test-page test-lab ## Run all other tests that need no root; builds Prometheus 3 and Alertmanager

test-lab: build lab-programs ## Test every scenario, the sources, the chart, and alerts through Alertmanager
	$(TOOLS) kubectl talosctl helm actionlint prometheus promtool prometheus2 promtool2 alertmanager
	$(LAB_TEST) -p 2 -skip '$(RULE_TESTS)' $$(go -C lab list ./... | grep -Ev '/lab/($(OWN_TARGET))$$')

test-faults: build lab-programs ## Break the exporter's sources, then run a minute of the soak
	$(LAB_TEST) ./faults
	$(LAB) run ./soak -seed 1 -duration 1m

test-page: build lab-programs ## Test the status page; needs Chromium
	$(LAB_TEST) ./page

test-kubelet: lab-programs ## Install the image and the chart on a real kubelet; needs root, Debian and buildah
	$(LAB_TEST) -v ./kubelet -kubelet

test-k8s-1.29: export LAB_KUBERNETES_VERSION := 1.29.4
test-k8s-1.29: build lab-programs ## Run the lab's incidents on Kubernetes 1.29
	$(LAB_TEST) -p 2 ./e2e ./admission ./kubesource

test-admission: lab-programs ## Hold 10,000 predictions to the real API server
	$(LAB_TEST) -v ./admission -cases 10000

test-evictions: build lab-programs ## Hold preflight's drain verdict on 3,000 pods to the real API server
	$(LAB_TEST) -v ./preflight -run TestKubeadm/evictions -cases 1000

test-waits: build lab-programs ## Time pages and blindness with the shipped waits and intervals
	$(LAB_TEST) -v ./alerting -run 'TestIncidents|TestOutages|TestVMAlert' -parallel 3 -real-waits
	$(LAB_TEST) -v ./notify -real-waits
	$(LAB_TEST) -v ./faults -run Default -default-intervals

FUZZ      ?= cause:FuzzClassify cause:FuzzParseLine explain:FuzzRead redact:FuzzText
FUZZ_TIME ?= 30s
fuzz: ## Fuzz each parser for FUZZ_TIME
	@set -e; for target in $(FUZZ); do \
		echo "$$target"; \
		go test ./internal/$${target%:*} -run '^$$' -fuzz "^$${target#*:}$$" -fuzztime $(FUZZ_TIME) -fuzzminimizetime 0; \
	done

SEED ?= 0
soak: build lab-programs ## Inject and fix faults at random for 20 minutes; SEED repeats a run
	$(LAB) run ./soak -seed $(SEED) -duration 20m

bench: build lab-programs ## Measure what docs/performance.md states; needs an idle machine
	go test ./internal/explain -run '^$$' -bench Read -benchtime 1x
	go test ./internal/source/bundle -run '^$$' -bench Bundle -benchtime 1x
	$(LAB_TEST) ./bench -run '^$$' -bench . -benchtime 1x

lint: ## Run go vet and golangci-lint on all code
	go vet ./...
	go -C lab vet ./...
	linter=$$($(TOOLS) golangci-lint) && "$$linter" run && cd lab && "$$linter" run

# The chart copies the rules and the dashboards, and deploy/ is rendered from the chart.
generate: ## Rewrite the references, runbooks, dashboards, chart files and manifests
	go generate ./internal/reference ./alerts ./dashboards
	go generate ./charts
	go -C lab generate ./chart

dist: ## Build the release archives, their checksums and the packaged chart
	scripts/dist

lab-programs:
	$(TOOLS) etcd kube-apiserver

clean: ## Remove what was built and fetched
	rm -rf bin dist .tools

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9.-]+:.*## / { printf "%-16s %s\n", $$1, $$2 }' Makefile
