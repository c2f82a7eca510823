name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.14"]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: requirements-dev.txt
      - name: Cache etcd and the Kubernetes servers
        uses: actions/cache@v4
        with:
          path: ~/.cache/windvane
          key: servers-${{ runner.os }}-${{ hashFiles('src/windvane/_local/binaries.py', 'e2e/tools.py') }}
      - run: make test
      - run: make soak ARGS="--seconds 40"

  # A beginner's first steps, on the platforms where a server comes from envtest's releases.
  laptop:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, ubuntu-24.04-arm]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install ".[testing]"
      - run: windvane new "$RUNNER_TEMP/shop" && cd "$RUNNER_TEMP/shop" && python -m pytest
      - run: make demo
      - run: .venv/bin/pytest --numprocesses=2 --dist=loadgroup tests/runtime tests/lease tests/serve tests/manifests

  e2e:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 0 # one scenario upgrades from the last release
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: helm/kind-action@v1
        with:
          cluster_name: kind
      - run: make e2e ARGS="--context kind-kind --load 'kind load docker-image'"
