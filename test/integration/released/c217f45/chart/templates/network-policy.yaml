{{- $policy := .Values.networkPolicy | default dict }}
{{- if $policy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "kubectl-lease.metadata" (list . "" .Release.Namespace) }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: kubectl-lease
  policyTypes: [Ingress, Egress]
  {{- with $policy.ingress }}
  ingress: {{ toJson . }}
  {{- else }}
  # No selector can name the API server, which calls the webhook.
  ingress:
    - ports:
        {{- if .Values.webhook.enabled }}
        - port: {{ int .Values.webhook.port }}
        {{- end }}
        - port: {{ int .Values.metrics.port }}
  {{- end }}
  {{- with $policy.egress }}
  egress: {{ toJson . }}
  {{- else }}
  # The server calls only the API server, by its address.
  egress:
    - ports: [{ port: 443 }, { port: 6443 }, { port: 8443 }]
  {{- end }}
{{- end }}
