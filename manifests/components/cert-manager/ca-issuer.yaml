apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: kubectl-lease-ca
  namespace: kubectl-lease
spec:
  ca:
    secretName: kubectl-lease-ca
