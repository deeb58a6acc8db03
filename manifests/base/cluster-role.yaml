apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-lease
rules:
  # update stamps a Lease that the webhook missed; delete collects expired ones.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, update, delete]
  - apiGroups: ['']
    resources: [pods]
    verbs: [get, list, watch, delete]
  - apiGroups: ['']
    resources: [pods/eviction, events]
    verbs: [create]
  # A Namespace can give or withhold consent.
  - apiGroups: ['']
    resources: [namespaces]
    verbs: [get, list, watch]
  # The server keeps its own caBundle up to date.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [kubectl-lease]
    verbs: [get, list, watch, patch]
  # This allows nothing. The admission policy knows the server by it, under any name.
  - apiGroups: [kubectl-lease.io]
    resources: [server]
    verbs: [fenced]
