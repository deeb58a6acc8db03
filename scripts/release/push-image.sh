#!/bin/sh
# For the release workflow: builds the image NAME, and pushes it with an SBOM and provenance.
# Usage: push-image.sh NAME [flags of docker buildx build] CONTEXT
set -eu
name=$1
shift
exec docker buildx build --push --sbom=true --provenance=mode=max \
  --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
  --tag "$name:${GITHUB_REF_NAME#v}" "$@"
