{{- /*
Each team's own objects, as in components/teams/team.yaml. The plugin reads them by name, so
their names do not follow the release's.
*/}}
{{- if and .Values.teams .Values.namespaces }}
{{- fail "teams make Namespaces, which an install that is confined by `namespaces` cannot delete: set only one of the two" }}
{{- end }}

{{- range $index, $team := .Values.teams }}
{{- range slice $.Values.teams 0 $index }}
{{- if or (hasPrefix .prefix $team.prefix) (hasPrefix $team.prefix .prefix) }}
{{- fail (printf "the teams' prefixes %s and %s overlap" .prefix $team.prefix) }}
{{- end }}
{{- end }}
{{- if hasPrefix "kube-" .prefix }}
{{- fail (printf "the prefix %s is the cluster's own" .prefix) }}
{{- end }}
{{- $short := trimSuffix "-" .prefix }}
{{- $name := print "kubectl-lease-team-" $short }}
{{- $labels := include "kubectl-lease.labels" (list $ (dict "kubectl-lease.io/team" $short)) }}
{{- $developers := .developers | default list }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
rules:
  - apiGroups: [kubectl-lease.io]
    resources: [teams]
    resourceNames: [{{ quote $short }}]
    verbs: [use]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    resourceNames: [{{ $name }}, {{ $name }}-viewers]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-viewers
  labels: {{- $labels | nindent 4 }}
rules:
  - apiGroups: [kubectl-lease.io]
    resources: [teams]
    resourceNames: [{{ quote $short }}]
    verbs: [view]
  - apiGroups: ['']
    resources: [namespaces]
    verbs: [get, list, watch]
  # It shows that the server may delete a preview, and names only the server's account.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    resourceNames: [kubectl-lease-delete-namespace]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote .namespace }}
  labels: {{- $labels | nindent 4 }}
rules:
  - apiGroups: ['']
    resources: [events]
    verbs: [get, list, watch, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ quote .namespace }}
  labels: {{- $labels | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }} }
subjects: {{ concat .members $developers | toJson }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
  annotations:
    kubectl-lease.io/team-namespace: {{ quote .namespace }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }} }
subjects: {{ toJson .members }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-rights
  labels: {{- $labels | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubectl-lease-teams }
subjects: {{ toJson .members }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-viewers
  labels: {{- $labels | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-viewers }
subjects: {{ concat .members $developers | toJson }}
{{- end }}
