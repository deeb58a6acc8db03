{{/* Both take the arguments of kubectl-lease.metadata. With no namespace, they are cluster-wide. */}}

{{- define "kubectl-lease.role" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ empty (index . 2) | ternary "ClusterRole" "Role" }}
{{ include "kubectl-lease.metadata" . }}
{{- end }}

{{/* Gives that role to the server. */}}
{{- define "kubectl-lease.binding" -}}
{{- $root := index . 0 }}
{{- $kind := empty (index . 2) | ternary "ClusterRole" "Role" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "kubectl-lease.metadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ include "kubectl-lease.name" $root }}{{ index . 1 }}
subjects:
  - kind: ServiceAccount
    name: {{ include "kubectl-lease.name" $root }}
    namespace: {{ quote $root.Release.Namespace }}
{{- end }}

{{- define "kubectl-lease.reaperRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, update, delete]
- apiGroups: ['']
  resources: [pods]
  verbs: [get, list, watch, delete]
- apiGroups: ['']
  resources: [pods/eviction, events]
  verbs: [create]
{{- end }}
