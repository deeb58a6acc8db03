# What taking locks needs in a namespace. It gives no right over pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-lease-locks
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch, delete]
  # break leaves an Event, and describe shows it.
  - apiGroups: ['']
    resources: [events]
    verbs: [list, create]
