{{/* For a switch that is on by default. `helm upgrade --reuse-values` leaves a newer value unset. */}}
{{- define "kubectl-lease.isOn" -}}
{{- if ne (toString .) "false" }}true{{ end }}
{{- end }}

{{/* A scalar as text. Helm reads 20240131 in a values file as a float, and would print an exponent. */}}
{{- define "kubectl-lease.text" -}}
{{- if kindIs "float64" . }}{{ int64 . }}{{ else }}{{ . }}{{ end }}
{{- end }}

{{/* Takes maps, of which the first wins. Gives them as one, in YAML, with text for every value. */}}
{{- define "kubectl-lease.textMap" -}}
{{- $merged := dict }}
{{- range reverse . }}
{{- range $key, $value := . }}
{{- $_ := set $merged $key (include "kubectl-lease.text" $value) }}
{{- end }}
{{- end }}
{{- toYaml $merged }}
{{- end }}

{{/* The namespaces of a confined install, with commas between. */}}
{{- define "kubectl-lease.namespaces" -}}
{{- range $index, $name := .Values.namespaces }}
{{- if $index }},{{ end }}{{ include "kubectl-lease.text" $name }}
{{- end }}
{{- end }}

{{- define "kubectl-lease.image" -}}
{{- $tag := include "kubectl-lease.text" .Values.image.tag }}
{{- .Values.image.repository }}
{{- if or $tag (not .Values.image.digest) }}:{{ $tag | default .Chart.AppVersion }}{{ end }}
{{- with .Values.image.digest }}@{{ . }}{{ end }}
{{- end }}
