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
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
      # The real node needs root, and runs in a user namespace, which Ubuntu restricts.
      - run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - run: sudo --preserve-env=CI env "PATH=$PATH" .ci/run
