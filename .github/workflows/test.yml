name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  check:
    name: ${{ matrix.name }}
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        name: [lint, test, e2e, kubelet]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          cache-dependency-path: "**/go.sum"
      # The lab takes what it can from conda-forge, and builds the rest from source.
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: .tools
          key: tools-${{ matrix.name }}-${{ hashFiles('lab/programs/*.go', 'lab/tools/*/go.mod') }}
      - run: sudo apt-get update
      - if: matrix.name == 'lint'
        run: make lint
      - if: matrix.name == 'test'
        run: make test test-race
      - if: matrix.name == 'e2e'
        run: make test-e2e
      - if: matrix.name == 'kubelet'
        name: Fetch containerd 1.7, since the runner has only 2
        run: |
          cd "$RUNNER_TEMP"
          archive=https://github.com/containerd/containerd/releases/download/v1.7.27/containerd-1.7.27-linux-amd64.tar.gz
          curl -fsSL --remote-name-all "$archive" "$archive.sha256sum"
          sha256sum -c containerd-*.sha256sum
          tar -xzf containerd-*.tar.gz
          echo "$PWD/bin" >>"$GITHUB_PATH"
      - if: matrix.name == 'kubelet'
        run: sudo env "PATH=$PATH" "GOCACHE=$(go env GOCACHE)" "GOMODCACHE=$(go env GOMODCACHE)" GOFLAGS=-buildvcs=false make test-kubelet
      - if: matrix.name == 'kubelet'
        name: Let the caches be saved
        run: sudo chown -R "$USER" .tools "$(go env GOCACHE)" "$(go env GOMODCACHE)"
