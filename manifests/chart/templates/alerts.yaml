{{- if .Values.alerts.enabled }}
{{- range list "service-monitor" "prometheus-rule" }}
---
{{ omit (printf "alerts/%s.yaml" . | $.Files.Get | replace "$(INSTALL_NAMESPACE)" $.Release.Namespace | fromYaml) "metadata" | toYaml }}
{{ include "kubectl-lease.metadata" (list $ "" $.Release.Namespace $.Values.alerts.labels) }}
{{- end }}
{{- end }}
