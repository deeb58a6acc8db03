name: Release

on:
  push:
    tags: ['v*']

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yaml

  # Linux x86-64 is built by `publish`.
  binary:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04-arm, macos-26]
    timeout-minutes: 20
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
      - uses: actions/setup-node@949feb2413d6458794dcd2491c4babbbce0c15c1 # v7.1.0
        with:
          node-version: 24
      - run: npm run release -- binary
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        with:
          name: binary-${{ matrix.runner }}
          path: dist/release/*.tar.gz
          if-no-files-found: error

  # Waits for the other executables, since an immutable release takes no file later. It goes on
  # without those that failed.
  publish:
    needs: [test, binary]
    if: ${{ !cancelled() && needs.test.result == 'success' }}
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
      - uses: actions/setup-node@949feb2413d6458794dcd2491c4babbbce0c15c1 # v7.1.0
        with:
          node-version: 24
      - name: Check that the tag is the package's version
        run: test "$GITHUB_REF_NAME" = "v$(node -p 'require("./package.json").version')"
      - run: npm run release -- binary
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          pattern: binary-*
          merge-multiple: true
          path: dist/release
      - name: Name the image
        run: echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
      - uses: azure/setup-helm@9bc31f4ebc9c6b171d7bfbaa5d006ae7abdb4310 # v5.0.1
      - name: Make the chart, install.yaml, the krew manifest and the checksums
        run: npm run release -- assemble --repository "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --image "$IMAGE"
      - uses: docker/setup-buildx-action@f87e5991a6d7451dcb8d9637bfbc97413f497069 # v4.4.1
      - name: Build and push the images
        env:
          PLUGIN_PLATFORMS: linux/amd64${{ hashFiles('dist/release/*_linux_arm64.tar.gz') != '' && ',linux/arm64' || '' }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          scripts/release/push-image.sh "$IMAGE" --platform linux/amd64,linux/arm64 .
          scripts/release/push-image.sh "$IMAGE/plugin" --platform "$PLUGIN_PLATFORMS" --file Dockerfile.plugin dist/release
      - name: Push the chart
        run: |
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm push dist/release/*.tgz "oci://$IMAGE/charts"
      # Given files, gh makes a draft, uploads them, and then publishes. If that fails it deletes
      # the draft, so the job can run again.
      - name: Publish the release
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/release/*
