apiVersion: v1
kind: ServiceAccount
metadata:
  name: kubectl-lease
  namespace: kubectl-lease
