{{- $name := include "kubectl-lease.name" . }}
{{- $webhookPort := .Values.webhook.enabled | ternary (int .Values.webhook.port) 0 }}
{{- $metricsPort := int .Values.metrics.port }}
{{- if and .Values.hostNetwork (has 10250 (list $webhookPort $metricsPort)) }}
{{- fail "with hostNetwork, port 10250 is the kubelet's: choose another, such as webhook.port=10260" }}
{{- end }}
{{- if eq $webhookPort $metricsPort }}
{{- fail "webhook.port and metrics.port must differ" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
{{ include "kubectl-lease.metadata" (list . "" .Release.Namespace) }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      {{- if .Values.hostNetwork }}
      # A new pod may need the node whose ports the old one holds.
      maxSurge: 0
      maxUnavailable: 1
      {{- else }}
      maxSurge: 1
      maxUnavailable: 0
      {{- end }}
  selector:
    matchLabels:
      app.kubernetes.io/name: kubectl-lease
  template:
    metadata:
      labels:
        {{- merge (include "kubectl-lease.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      {{- range $key := list "hostNetwork" "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: kubectl-lease
      # The user comes from the image, so that OpenShift may assign its own.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: server
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          args:
            - --namespace=$(POD_NAMESPACE)
            {{- if .Values.webhook.enabled }}
            - --service
            - {{ $name }}
            - --webhook-configuration
            - {{ $name }}
            {{- if ne $name "kubectl-lease" }}
            - --secret={{ $name }}-tls
            {{- end }}
            {{- if ne $webhookPort 10250 }}
            - --port={{ $webhookPort }}
            {{- end }}
            {{- else }}
            - --no-webhook
            {{- end }}
            {{- if ne $metricsPort 8080 }}
            - --metrics-port={{ $metricsPort }}
            {{- end }}
            {{- with .Values.namespaces }}
            - --namespaces={{ join "," . }}
            {{- end }}
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            {{- if .Values.webhook.enabled }}
            - name: webhook
              containerPort: {{ $webhookPort }}
            {{- end }}
            - name: metrics
              containerPort: {{ $metricsPort }}
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
