image:
  # The image that you built and pushed. A released chart names the released image.
  repository: kubectl-lease
  # Empty means the chart's own version.
  tag: ''
imagePullSecrets: []

# Work only in these namespaces, with a Role in each. Empty means the whole cluster.
namespaces: []

# Delete nothing, and log what would be deleted.
dryRun: false

# More flags for the server, such as --mass-expiry-hold=30m.
extraArgs: []

webhook:
  # Without it, the plugin and the leader stamp Leases, and no certificate is needed.
  enabled: true
  # A private GKE control plane can reach 10250 with no firewall rule. Choose another on EKS
  # Fargate and with hostNetwork, where 10250 is the kubelet's.
  port: 10250

metrics:
  port: 8080

alerts:
  # A ServiceMonitor and a PrometheusRule. They need the Prometheus Operator.
  enabled: false

# For a control plane that cannot reach pods' own addresses. Each replica then needs its own node.
hostNetwork: false

replicas: 2
resources:
  requests:
    cpu: 50m
    memory: 128Mi
  limits:
    memory: 512Mi
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
priorityClassName: ''
podLabels: {}
podAnnotations: {}
