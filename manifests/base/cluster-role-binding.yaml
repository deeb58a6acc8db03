apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubectl-lease
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kubectl-lease
subjects:
  - kind: ServiceAccount
    name: kubectl-lease
    namespace: kubectl-lease
