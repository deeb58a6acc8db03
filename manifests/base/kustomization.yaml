# Everything but the Namespace. Build on this to install into a namespace that others share, since
# `kubectl delete -k` deletes whatever it renders.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

configurations:
  - name-references.yaml

labels:
  - pairs:
      app.kubernetes.io/name: kubectl-lease

resources:
  - service-account.yaml
  - cluster-role.yaml
  - cluster-role-binding.yaml
  - role.yaml
  - role-binding.yaml
  - user-cluster-role.yaml
  - locks-cluster-role.yaml
  - view-cluster-role.yaml
  - delete-namespace-cluster-role.yaml
  - status-roles.yaml
  - service.yaml
  - deployment.yaml
  - pod-disruption-budget.yaml
  - webhook-configuration.yaml
  - ../chart/fence

patches:
  - target: { name: kubectl-lease-delete-namespace }
    options: { allowKindChange: true }
    patch: |-
      apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRole
      metadata: { name: kubectl-lease-delete-namespace }
