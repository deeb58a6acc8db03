image:
  # The image that you built and pushed. A released chart names the released image.
  repository: kubectl-lease
  # Empty means the chart's own version.
  tag: ''
  # Such as sha256:..., in place of the tag or beside it.
  digest: ''
  # Empty means Kubernetes' default.
  pullPolicy: ''
imagePullSecrets: []

# The stem of the objects' names, in place of one made from the release's name.
fullnameOverride: ''
# Labels for every object, and for the pods.
commonLabels: {}

# Work only in these namespaces, with a Role in each. Empty means the whole cluster.
namespaces: []

# Delete nothing, and log what would be deleted.
dryRun: false

# Make the role that lets a user have this server delete a Namespace. A cluster has one such role:
# the first release keeps it. It gives the server no right until a user arms a Namespace.
reapNamespaces: true

admissionPolicy:
  # Have the API server refuse the server's account whatever is not its business. A confined install
  # without a webhook has no policy, since it has nothing cluster-wide.
  enabled: true

# The groups that may find the server and read its state, which names no tenant and no user. GKE may
# refuse a binding to system:authenticated, which there means any Google account.
statusGroups: ['system:authenticated']
# false binds no group. Then bind the roles whose names end in -status yourself.
publicStatus: true

# Teams that may make Namespaces of their own, called previews. They have no rights until an admin has
# run "kubectl lease enable-teams", once. See docs/teams.md.
teams: []
#  - prefix: shop- # it may make Namespaces whose names begin so
#    namespace: shop-ci # its own, which must exist. The Events of its previews' deletion are kept here.
#    members: [{ kind: ServiceAccount, name: ci, namespace: shop-ci }] # get admin in each preview
#    developers: [{ kind: Group, name: shop-devs }] # get edit in each preview

# More labels and annotations that members may put on their previews.
previewKeys: []

# More flags for the server, such as --mass-expiry-hold=30m.
extraArgs: []
extraEnv: []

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
  # The labels by which your Prometheus selects both.
  labels: {}

networkPolicy:
  enabled: false
  # Rules in place of the defaults, which let anyone reach the two ports above, and let the server
  # reach ports 443, 6443 and 8443 anywhere. It needs only the API server.
  ingress: []
  egress: []

podDisruptionBudget:
  enabled: true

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
affinity: {}
tolerations: []
# Empty means that replicas prefer different nodes.
topologySpreadConstraints: []
priorityClassName: ''
podLabels: {}
podAnnotations: {}
deploymentAnnotations: {}

# For the pod and for its container. Each is merged over settings that meet the restricted Pod
# Security level.
securityContext: {}
containerSecurityContext: {}

# The chart itself ignores this. It is for a parent chart's `condition: kubectl-lease.enabled`.
enabled: true
