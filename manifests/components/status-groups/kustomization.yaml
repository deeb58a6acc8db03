# Shows the reaper's state to the groups below, in place of every authenticated user.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - target:
      kind: RoleBinding|ClusterRoleBinding
      name: kubectl-lease-status
    patch: |-
      - op: replace
        path: /subjects
        # Add your people's groups here, or by a patch like this one in your overlay.
        value:
          - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: 'system:serviceaccounts' }
