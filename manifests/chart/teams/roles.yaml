# What members may do across the cluster, within the fence. Never bind it: members are bound to the
# ClusterRole kubectl-lease-teams, which "kubectl lease enable-teams" makes, and which takes these rules.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-lease-member-rights
  labels:
    kubectl-lease.io/teams: rights
rules:
  - apiGroups: ['']
    resources: [namespaces]
    verbs: [create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [admin, edit]
    verbs: [bind]
  - apiGroups: [kubectl-lease.io]
    resources: [teams]
    verbs: [fenced]
