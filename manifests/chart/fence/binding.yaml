apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kubectl-lease-server
spec:
  policyName: kubectl-lease-server
  validationActions: [Deny]
  matchResources:
    # home-binding.yaml has these.
    excludeResourceRules:
      - apiGroups: ['']
        apiVersions: ['*']
        resources: [secrets]
        operations: ['*']
      - apiGroups: [coordination.k8s.io]
        apiVersions: ['*']
        resources: [leases]
        operations: [CREATE]
