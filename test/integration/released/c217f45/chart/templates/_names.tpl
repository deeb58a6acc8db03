{{/* The name of the Deployment, the Service and the account, and the stem of the other names. */}}
{{- define "kubectl-lease.name" -}}
{{- $name := contains "kubectl-lease" .Release.Name | ternary .Release.Name (print .Release.Name "-kubectl-lease") }}
{{- $name = .Values.fullnameOverride | default $name | trunc 63 | trimSuffix "-" }}
{{- if not (regexMatch "^[a-z][-a-z0-9]*$" $name) }}
{{- fail "the release's name also names a Service, so it must start with a letter and have no dot: choose another, or set fullnameOverride" }}
{{- end }}
{{- $name }}
{{- end }}

{{/* Takes the root, and any more labels. The chart's own win, because its selectors use them. */}}
{{- define "kubectl-lease.labels" -}}
{{- $root := first . }}
{{- $own := dict "app.kubernetes.io/name" "kubectl-lease" "app.kubernetes.io/instance" $root.Release.Name }}
{{- include "kubectl-lease.textMap" (concat (list $own) (rest .) (list $root.Values.commonLabels)) }}
{{- end }}

{{/*
Takes the root, a suffix for the name, a namespace, which is empty for a cluster-wide object, and any
more labels.
*/}}
{{- define "kubectl-lease.metadata" -}}
{{- $root := index . 0 -}}
metadata:
  name: {{ include "kubectl-lease.name" $root }}{{ index . 1 }}
  {{- with index . 2 }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "kubectl-lease.labels" (prepend (slice . 3) $root) | nindent 4 }}
{{- end }}
