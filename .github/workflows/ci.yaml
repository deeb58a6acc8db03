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
    runs-on: ubuntu-latest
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
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: ${{ matrix.node }}
      - uses: mamba-org/setup-micromamba@v2
      # The real node needs root, and runs in a user namespace, which Ubuntu restricts.
      - run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - run: sudo --preserve-env=CI,KUBECTL_LEASE_KUBERNETES env "PATH=$PATH" .ci/run
