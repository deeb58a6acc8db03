{{- /*
The server and the plugin would make these by themselves. The chart makes them first, empty, so that
`helm uninstall` removes them. It sets no field that they write, so an upgrade keeps their contents.
The Leases have fixed names, so Helm refuses a second release in the same namespace.
*/}}
{{- range list "kubectl-lease-reaper" "kubectl-lease-pause-all" }}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: {{ . }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "kubectl-lease.labels" $ | nindent 4 }}
{{- end }}
{{- if .Values.webhook.enabled }}
---
apiVersion: v1
kind: Secret
{{ include "kubectl-lease.metadata" (list . "-tls" .Release.Namespace) }}
{{- end }}
