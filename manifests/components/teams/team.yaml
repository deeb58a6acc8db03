# One team, for an install by kustomize. It is no part of the component: apply a copy by itself.
# In the copy, change:
#   shop       to the team's prefix, less its dash
#   shop-ci    to the team's own namespace
#   subjects   to its members, and where a developer is listed, to its members and its developers
apiVersion: v1
kind: List
items:
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata:
      name: kubectl-lease-team-shop
      labels: &labels { kubectl-lease.io/team: shop }
    rules:
      - { apiGroups: [kubectl-lease.io], resources: [teams], resourceNames: [shop], verbs: [use] }
      # The plugin copies their subjects into each preview.
      - apiGroups: [rbac.authorization.k8s.io]
        resources: [clusterrolebindings]
        resourceNames: [kubectl-lease-team-shop, kubectl-lease-team-shop-viewers]
        verbs: [get]
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata:
      name: kubectl-lease-team-shop
      labels: *labels
      annotations: { kubectl-lease.io/team-namespace: shop-ci }
    roleRef:
      { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubectl-lease-team-shop }
    subjects: &members
      - { kind: ServiceAccount, name: ci, namespace: shop-ci }
  # This role exists only while the teams' policy does.
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: { name: kubectl-lease-team-shop-rights, labels: *labels }
    roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubectl-lease-teams }
    subjects: *members
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: { name: kubectl-lease-team-shop-viewers, labels: *labels }
    rules:
      - { apiGroups: [kubectl-lease.io], resources: [teams], resourceNames: [shop], verbs: [view] }
      - { apiGroups: [''], resources: [namespaces], verbs: [get, list, watch] }
      # It shows that the server may delete a preview, and names only the server's account.
      - apiGroups: [rbac.authorization.k8s.io]
        resources: [rolebindings]
        resourceNames: [kubectl-lease-delete-namespace]
        verbs: [get]
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: { name: kubectl-lease-team-shop-viewers, labels: *labels }
    roleRef:
      {
        apiGroup: rbac.authorization.k8s.io,
        kind: ClusterRole,
        name: kubectl-lease-team-shop-viewers,
      }
    subjects: &viewers
      - { kind: ServiceAccount, name: ci, namespace: shop-ci }
      - { kind: Group, name: shop-devs }
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: Role
    metadata: { name: kubectl-lease-team-shop, namespace: shop-ci, labels: *labels }
    rules:
      - { apiGroups: [''], resources: [events], verbs: [get, list, watch, create] }
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata: { name: kubectl-lease-team-shop, namespace: shop-ci, labels: *labels }
    roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubectl-lease-team-shop }
    subjects: *viewers
