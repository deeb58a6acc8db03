apiVersion: v1
kind: Service
{{ include "kubectl-lease.metadata" (list . "" .Release.Namespace) }}
spec:
  selector:
    app.kubernetes.io/name: kubectl-lease
  # These stay the same whichever ports the pods use, so an upgrade can change those with no gap.
  ports:
    {{- if .Values.webhook.enabled }}
    - name: webhook
      port: 10250
      targetPort: webhook
    {{- end }}
    - name: metrics
      port: 8080
      targetPort: metrics
