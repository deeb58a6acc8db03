{{- /* The Role's name is fixed, so that Helm refuses a second release in the same namespace. */}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubectl-lease-status
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "kubectl-lease.labels" (list .) | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kubectl-lease-reaper]
    verbs: [get]
{{- $roles := dict "Role" "kubectl-lease-status" }}

{{- if not .Values.namespaces }}
{{- $_ := set $roles "ClusterRole" (print (include "kubectl-lease.name" .) "-status") }}
---
{{ include "kubectl-lease.role" (list . "-status" "") }}
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [kubectl-lease-delete-namespace]
    verbs: [get]
{{- end }}

{{- /* `helm upgrade --reuse-values` leaves a newer value unset. */}}
{{- $groups := kindIs "slice" .Values.statusGroups | ternary .Values.statusGroups (list "system:authenticated") }}
{{- if and $groups (include "kubectl-lease.isOn" .Values.publicStatus) }}
{{- range $kind, $name := $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "kubectl-lease.metadata" (list $ "-status" (eq $kind "Role" | ternary $.Release.Namespace "")) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  {{- range $groups }}
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}
