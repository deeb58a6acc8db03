apiVersion: apps/v1
kind: Deployment
metadata:
  name: kubectl-lease
  namespace: kubectl-lease
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: kubectl-lease
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kubectl-lease
    spec:
      serviceAccountName: kubectl-lease
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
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
          image: kubectl-lease
          args:
            - --namespace=$(POD_NAMESPACE)
            # Each name is a word of its own, so that kustomize can rename it.
            - --service
            - kubectl-lease
            - --webhook-configuration
            - kubectl-lease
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
            # The control plane of a private GKE cluster can reach 10250 with no firewall rule.
            - name: webhook
              containerPort: 10250
            - name: metrics
              containerPort: 8080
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
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
            limits:
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
