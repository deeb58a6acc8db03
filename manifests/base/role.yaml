apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubectl-lease
  namespace: kubectl-lease
rules:
  # RBAC cannot limit create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: ['']
    resources: [secrets]
    verbs: [create]
  - apiGroups: ['']
    resources: [secrets]
    resourceNames: [kubectl-lease-tls]
    verbs: [get, list, watch, update]
