name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        # The oldest and the newest that are supported.
        include:
          - { kubernetes: 1.30.3, node: 20 }
          - { kubernetes: 1.34.3, node: 24 }
    env:
      KUBECTL_LEASE_KUBERNETES: ${{ matrix.kubernetes }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
      - uses: actions/setup-node@949feb2413d6458794dcd2491c4babbbce0c15c1 # v7.1.0
        with:
          node-version: ${{ matrix.node }}
      - uses: mamba-org/setup-micromamba@f457c30a868e4760d3a6fcea5f25dc655b8edf39 # v3
      # The real node needs root, and runs in a user namespace, which Ubuntu restricts.
      - run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - run: sudo --preserve-env=CI,KUBECTL_LEASE_KUBERNETES env "PATH=$PATH" .ci/run
