# Where else a name stands, so that namePrefix and nameSuffix reach it.
nameReference:
  - kind: Service
    fieldSpecs:
      - kind: Deployment
        path: spec/template/spec/containers/args
  - kind: MutatingWebhookConfiguration
    fieldSpecs:
      - kind: ClusterRole
        path: rules/resourceNames
