name: Release

on:
  push:
    tags: ['v*']

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yaml

  # Linux x86-64 is built by `publish`, which does not wait for these.
  binary:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04-arm, macos-latest]
    timeout-minutes: 20
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - run: npm run release -- binary
      - uses: actions/upload-artifact@v4
        with:
          name: binary-${{ matrix.runner }}
          path: dist/release/*.tar.gz
          if-no-files-found: error

  publish:
    needs: test
    runs-on: ubuntu-latest
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - name: Check that the tag is the package's version
        run: test "$GITHUB_REF_NAME" = "v$(node -p 'require("./package.json").version')"
      - run: npm run release -- binary
      - name: Name the image
        run: echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
      - uses: azure/setup-helm@v4
      - name: Make the chart, install.yaml, the krew manifest and the checksums
        run: npm run release -- assemble --repository "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --image "$IMAGE"
      - uses: docker/setup-buildx-action@v3
      - name: Build and push the images
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          scripts/release/push-image.sh "$IMAGE" --platform linux/amd64,linux/arm64 .
          scripts/release/push-image.sh "$IMAGE/plugin" --platform linux/amd64 --file Dockerfile.plugin dist/release
      - name: Push the chart
        run: |
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm push dist/release/*.tgz "oci://$IMAGE/charts"
      - name: Publish the release
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/release/*

  # Adds the executables that were built, even if others were not.
  attach:
    needs: [publish, binary]
    if: ${{ !cancelled() && needs.publish.result == 'success' }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - uses: actions/download-artifact@v4
        with:
          pattern: binary-*
          merge-multiple: true
          path: dist/release
      - name: Fetch the published archives, which must not change
        run: gh release download "$GITHUB_REF_NAME" --pattern '*.tar.gz' --dir dist/release --clobber
      - uses: azure/setup-helm@v4
      - name: Make the checksums and the krew manifest again
        run: npm run release -- assemble --repository "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --image "ghcr.io/${GITHUB_REPOSITORY,,}"
      - run: gh release upload "$GITHUB_REF_NAME" --clobber dist/release/*
      - uses: docker/setup-buildx-action@v3
      - name: Add arm64 to the plugin's image
        if: hashFiles('dist/release/*_linux_arm64.tar.gz') != ''
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          scripts/release/push-image.sh "ghcr.io/${GITHUB_REPOSITORY,,}/plugin" \
            --platform linux/amd64,linux/arm64 --file Dockerfile.plugin dist/release
