# For what RBAC allows the server only in its own namespace. Elsewhere these are the first writes in a
# new Namespace, which some API servers answer with a 404 if any policy is bound to them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kubectl-lease-server-home
spec:
  policyName: kubectl-lease-server
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: kubectl-lease
    resourceRules:
      - apiGroups: ['']
        apiVersions: ['*']
        resources: [secrets]
        operations: ['*']
      - apiGroups: [coordination.k8s.io]
        apiVersions: ['*']
        resources: [leases]
        operations: [CREATE]
