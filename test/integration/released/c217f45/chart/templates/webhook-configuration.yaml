{{- if .Values.webhook.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "kubectl-lease.metadata" (list . "" "") }}
  annotations:
    # Without this AKS edits namespaceSelector, and the next server-side apply is a conflict.
    admissions.enforcer/disabled: 'true'
webhooks:
  - name: stamp.kubectl-lease.io
    admissionReviewVersions: [v1]
    # The server fills in caBundle.
    clientConfig:
      service:
        name: {{ include "kubectl-lease.name" . }}
        namespace: {{ quote .Release.Namespace }}
        port: 10250
        path: /mutate
    # CREATE alone, so that no renewal in the cluster ever waits for this server.
    rules:
      - apiGroups: [coordination.k8s.io]
        apiVersions: [v1]
        resources: [leases]
        operations: [CREATE]
        scope: Namespaced
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: None
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, kube-node-lease, {{ quote .Release.Namespace }}]
        {{- with include "kubectl-lease.namespaces" . }}
        - key: kubernetes.io/metadata.name
          operator: In
          values: {{ splitList "," . | toJson }}
        {{- end }}
        - key: kubectl-lease.io/pod-backed
          operator: NotIn
          values: ['false']
    objectSelector:
      matchExpressions:
        - key: kubectl-lease.io/pod-backed
          operator: NotIn
          values: ['false']
{{- end }}
