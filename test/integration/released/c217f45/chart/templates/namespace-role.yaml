{{- /* manifests/base/delete-namespace-cluster-role.yaml says what this role is for. */}}
{{- if and (not .Values.namespaces) (include "kubectl-lease.isOn" .Values.reapNamespaces) }}
{{- if not (include "kubectl-lease.otherInstall" .) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-lease-delete-namespace
  labels:
    {{- include "kubectl-lease.labels" (list .) | nindent 4 }}
  annotations:
    kubectl-lease.io/server-namespace: {{ quote .Release.Namespace }}
    kubectl-lease.io/server-account: {{ include "kubectl-lease.name" . }}
rules:
  - apiGroups: ['']
    resources: [namespaces]
    verbs: [delete]
{{- end }}
{{- end }}
