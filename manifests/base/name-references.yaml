# Where else a name or the namespace stands, so that an overlay that changes them reaches it.
nameReference:
  - kind: Service
    fieldSpecs:
      - kind: Deployment
        path: spec/template/spec/containers/args
  - kind: MutatingWebhookConfiguration
    fieldSpecs:
      - kind: ClusterRole
        path: rules/resourceNames
  - kind: ServiceAccount
    fieldSpecs:
      - path: metadata/annotations/kubectl-lease.io\/server-account
namespace:
  - path: metadata/annotations/kubectl-lease.io\/server-namespace
