{{/* The name of the Deployment, the Service and the account, and the stem of the other names. */}}
{{- define "kubectl-lease.name" -}}
{{- $name := contains "kubectl-lease" .Release.Name | ternary .Release.Name (print .Release.Name "-kubectl-lease") }}
{{- $name = $name | trunc 63 | trimSuffix "-" }}
{{- if not (regexMatch "^[a-z][-a-z0-9]*$" $name) }}
{{- fail "the release's name also names a Service, so it must start with a letter and have no dot" }}
{{- end }}
{{- $name }}
{{- end }}

{{/* No label holds a version: an upgrade must not write to the Leases, whose write times count. */}}
{{- define "kubectl-lease.labels" -}}
app.kubernetes.io/name: kubectl-lease
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the root, a suffix for the name, and a namespace, which is empty for a cluster-wide object. */}}
{{- define "kubectl-lease.metadata" -}}
{{- $root := index . 0 -}}
metadata:
  name: {{ include "kubectl-lease.name" $root }}{{ index . 1 }}
  {{- with index . 2 }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "kubectl-lease.labels" $root | nindent 4 }}
{{- end }}
