# Run `npm run build` first. The bundles are plain JavaScript, so one build suits every processor.

# Any image with Node 20.19 or later at /nodejs/bin/node.
ARG BASE_IMAGE=gcr.io/distroless/nodejs24-debian13:nonroot
FROM ${BASE_IMAGE}

# The plugin is here so that the same image can be a sidecar.
COPY dist/webhook.cjs dist/kubectl-lease.cjs /app/
COPY dist/THIRD-PARTY-NOTICES.txt dist/sbom.cdx.json LICENSE /app/

# A number, because the kubelet cannot tell from a name that a user is not root.
USER 65532:65532
EXPOSE 10250 8080
# By default V8 gives up at half of the container's memory limit. This leaves that limit to decide.
ENTRYPOINT ["/nodejs/bin/node", "--max-old-space-size=4096", "/app/webhook.cjs"]
