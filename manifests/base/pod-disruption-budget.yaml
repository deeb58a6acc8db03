apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kubectl-lease
  namespace: kubectl-lease
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: kubectl-lease
