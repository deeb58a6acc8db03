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
  {{- with .Values.deploymentAnnotations }}
  annotations:
    {{- include "kubectl-lease.textMap" (list .) | nindent 4 }}
  {{- end }}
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
        {{- include "kubectl-lease.labels" (list . .Values.podLabels) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- include "kubectl-lease.textMap" (list .) | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      {{- range $key := list "affinity" "hostNetwork" "imagePullSecrets" "priorityClassName" "tolerations" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- include "kubectl-lease.textMap" (list .) | nindent 8 }}
      {{- end }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints: {{ toJson . }}
      {{- else }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: kubectl-lease
      {{- end }}
      # The user comes from the image, so that OpenShift may assign its own.
      {{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
      securityContext: {{ mergeOverwrite $restricted (.Values.securityContext | default dict) | toJson }}
      containers:
        - name: server
          image: {{ include "kubectl-lease.image" . | quote }}
          {{- with .Values.image.pullPolicy }}
          imagePullPolicy: {{ . }}
          {{- end }}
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
            {{- with include "kubectl-lease.namespaces" . }}
            - --namespaces={{ . }}
            {{- end }}
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ include "kubectl-lease.text" . | quote }}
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
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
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
          {{- $restricted = dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
          securityContext: {{ mergeOverwrite $restricted (.Values.containerSecurityContext | default dict) | toJson }}
