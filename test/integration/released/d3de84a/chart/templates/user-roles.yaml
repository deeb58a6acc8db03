{{- /* Roles to bind to the plugin's users: in each of the namespaces, or else cluster-wide. */}}
{{- range .Values.namespaces | default (list "") }}
---
{{ include "kubectl-lease.role" (list $ "-locks" .) }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: ['']
    resources: [events]
    verbs: [list, create]
---
{{ include "kubectl-lease.role" (list $ "-user" .) }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: ['']
    resources: [pods]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: ['']
    resources: [events]
    verbs: [list, create]
  - apiGroups: ['']
    resources: [namespaces]
    verbs: [get]
{{- end }}

{{- if not .Values.namespaces }}
---
{{ include "kubectl-lease.role" (list . "-view" "") }}
    rbac.authorization.k8s.io/aggregate-to-view: 'true'
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch]
{{- end }}
