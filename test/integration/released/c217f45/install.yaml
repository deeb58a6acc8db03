apiVersion: v1
kind: Namespace
metadata:
  labels:
    app.kubernetes.io/name: kubectl-lease
    kubectl-lease.io/pod-backed: "false"
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
  name: kubectl-lease
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/name: kubectl-lease
  name: kubectl-lease
  namespace: kubectl-lease
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: kubectl-lease
  name: kubectl-lease
  namespace: kubectl-lease
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - create
- apiGroups:
  - ""
  resourceNames:
  - kubectl-lease-tls
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: kubectl-lease
  name: kubectl-lease-status
  namespace: kubectl-lease
rules:
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - kubectl-lease-reaper
  - kubectl-lease-pause-all
  resources:
  - leases
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: kubectl-lease
  name: kubectl-lease
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - list
  - watch
  - update
  - delete
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - get
  - list
  - watch
  - delete
- apiGroups:
  - ""
  resources:
  - pods/eviction
  - events
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - kubectl-lease
  resources:
  - mutatingwebhookconfigurations
  verbs:
  - get
  - list
  - watch
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  annotations:
    kubectl-lease.io/server-account: kubectl-lease
    kubectl-lease.io/server-namespace: kubectl-lease
  labels:
    app.kubernetes.io/name: kubectl-lease
  name: kubectl-lease-delete-namespace
rules:
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: kubectl-lease
  name: kubectl-lease-locks
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - list
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: kubectl-lease
  name: kubectl-lease-status
rules:
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - kubectl-lease-delete-namespace
  resources:
  - clusterroles
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: kubectl-lease
  name: kubectl-lease-user
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - list
  - create
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: kubectl-lease
    rbac.authorization.k8s.io/aggregate-to-view: "true"
  name: kubectl-lease-view
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: kubectl-lease
  name: kubectl-lease
  namespace: kubectl-lease
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kubectl-lease
subjects:
- kind: ServiceAccount
  name: kubectl-lease
  namespace: kubectl-lease
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: kubectl-lease
  name: kubectl-lease-status
  namespace: kubectl-lease
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kubectl-lease-status
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: Group
  name: system:authenticated
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: kubectl-lease
  name: kubectl-lease
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kubectl-lease
subjects:
- kind: ServiceAccount
  name: kubectl-lease
  namespace: kubectl-lease
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: kubectl-lease
  name: kubectl-lease-status
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kubectl-lease-status
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: Group
  name: system:authenticated
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/name: kubectl-lease
  name: kubectl-lease
  namespace: kubectl-lease
spec:
  ports:
  - name: webhook
    port: 10250
    targetPort: webhook
  - name: metrics
    port: 8080
    targetPort: metrics
  selector:
    app.kubernetes.io/name: kubectl-lease
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/name: kubectl-lease
  name: kubectl-lease
  namespace: kubectl-lease
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: kubectl-lease
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kubectl-lease
    spec:
      containers:
      - args:
        - --namespace=$(POD_NAMESPACE)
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
        image: kubectl-lease:0.3.0
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /healthz
            port: metrics
          timeoutSeconds: 5
        name: server
        ports:
        - containerPort: 10250
          name: webhook
        - containerPort: 8080
          name: metrics
        readinessProbe:
          httpGet:
            path: /readyz
            port: metrics
          periodSeconds: 2
          timeoutSeconds: 2
        resources:
          limits:
            memory: 512Mi
          requests:
            cpu: 50m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: kubectl-lease
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/name: kubectl-lease
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    app.kubernetes.io/name: kubectl-lease
  name: kubectl-lease
  namespace: kubectl-lease
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: kubectl-lease
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  annotations:
    admissions.enforcer/disabled: "true"
  labels:
    app.kubernetes.io/name: kubectl-lease
  name: kubectl-lease
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: kubectl-lease
      namespace: kubectl-lease
      path: /mutate
      port: 10250
  failurePolicy: Ignore
  name: stamp.kubectl-lease.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - kube-node-lease
      - kubectl-lease
    - key: kubectl-lease.io/pod-backed
      operator: NotIn
      values:
      - "false"
  objectSelector:
    matchExpressions:
    - key: kubectl-lease.io/pod-backed
      operator: NotIn
      values:
      - "false"
  reinvocationPolicy: IfNeeded
  rules:
  - apiGroups:
    - coordination.k8s.io
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - leases
    scope: Namespaced
  sideEffects: None
  timeoutSeconds: 2
