apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubectl-lease-read-teams
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kubectl-lease-read-teams
subjects:
  - kind: ServiceAccount
    name: kubectl-lease
    namespace: kubectl-lease
