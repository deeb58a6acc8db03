# Lets the server read each team's bindings, which name the namespace for that team's Events.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-lease-read-teams
aggregationRule:
  clusterRoleSelectors:
    - matchExpressions: [{ key: kubectl-lease.io/team, operator: Exists }]
---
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
