apiVersion: v1
kind: Namespace
metadata:
  name: kubectl-lease
  labels:
    kubectl-lease.io/pod-backed: 'false'
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
