apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: kubectl-lease
  namespace: kubectl-lease
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: kubectl-lease
  endpoints:
    - port: metrics
