# What the plugin needs in a namespace, for someone who lacks the built-in edit role.
# It leaves out creating and attaching to pods, which only shell does: that right gives access to
# every Secret in the namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-lease-user
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch, delete]
  # patch gives or withdraws consent to reaping; delete is for heartbeat --rm.
  - apiGroups: ['']
    resources: [pods]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: ['']
    resources: [events]
    verbs: [list, create]
  - apiGroups: ['']
    resources: [namespaces]
    verbs: [get]
