apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: kubectl-lease-self-signed
  namespace: kubectl-lease
spec:
  selfSigned: {}
