{{- $name := include "kubectl-lease.name" . }}
{{- $home := list . "" .Release.Namespace }}
apiVersion: v1
kind: ServiceAccount
{{ include "kubectl-lease.metadata" $home }}
---
{{ include "kubectl-lease.binding" $home }}
---
{{ include "kubectl-lease.role" $home }}
rules:
  # RBAC cannot limit create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  {{- if .Values.namespaces }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kubectl-lease-reaper]
    verbs: [update]
  {{- end }}
  {{- if .Values.webhook.enabled }}
  - apiGroups: ['']
    resources: [secrets]
    verbs: [create]
  - apiGroups: ['']
    resources: [secrets]
    resourceNames: [{{ $name }}-tls]
    verbs: [get, list, watch, update]
  {{- end }}

{{- range .Values.namespaces }}
---
{{ include "kubectl-lease.binding" (list $ "-reaper" .) }}
---
{{ include "kubectl-lease.role" (list $ "-reaper" .) }}
rules:
  {{- include "kubectl-lease.reaperRules" $ | nindent 2 }}
  # A Role can grant this for its own Namespace, which may give consent or a veto.
  - apiGroups: ['']
    resources: [namespaces]
    verbs: [get]
{{- end }}

{{- if or .Values.webhook.enabled (not .Values.namespaces) }}
---
{{ include "kubectl-lease.binding" (list . "" "") }}
---
{{ include "kubectl-lease.role" (list . "" "") }}
rules:
  {{- if not .Values.namespaces }}
  {{- include "kubectl-lease.reaperRules" . | nindent 2 }}
  - apiGroups: ['']
    resources: [namespaces]
    verbs: [get, list, watch]
  {{- end }}
  {{- if .Values.webhook.enabled }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, list, watch, patch]
  {{- end }}
{{- end }}
