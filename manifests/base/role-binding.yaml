apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubectl-lease
  namespace: kubectl-lease
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kubectl-lease
subjects:
  - kind: ServiceAccount
    name: kubectl-lease
    namespace: kubectl-lease
