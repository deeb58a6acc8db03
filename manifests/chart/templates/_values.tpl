{{/* For a switch that is on by default. `helm upgrade --reuse-values` leaves a newer value unset. */}}
{{- define "kubectl-lease.isOn" -}}
{{- if ne (toString .) "false" }}true{{ end }}
{{- end }}
