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
  # Older kustomize does not know this one, and a binding to no policy is ignored in silence.
  - kind: ValidatingAdmissionPolicy
    group: admissionregistration.k8s.io
    fieldSpecs:
      - kind: ValidatingAdmissionPolicyBinding
        group: admissionregistration.k8s.io
        path: spec/policyName
namespace:
  - kind: ValidatingAdmissionPolicyBinding
    path: spec/matchResources/namespaceSelector/matchLabels/kubernetes.io\/metadata.name
  - path: metadata/annotations/kubectl-lease.io\/server-namespace
