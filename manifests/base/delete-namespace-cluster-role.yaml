# Bound to nobody. Arming a Namespace binds it to the server's account inside that Namespace, which
# lets the server delete that one alone. Only an admin can write it, so the plugin trusts its
# annotations to say where the server is.
#
# The plugin reads it by name, so it must not take an overlay's namePrefix or nameSuffix. kustomize
# spares the name of whatever began as a CRD, so kustomization.yaml makes this a ClusterRole later.
apiVersion: rbac.authorization.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kubectl-lease-delete-namespace
  annotations:
    kubectl-lease.io/server-namespace: kubectl-lease
    kubectl-lease.io/server-account: kubectl-lease
rules:
  - apiGroups: ['']
    resources: [namespaces]
    verbs: [delete]
