apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: kubectl-lease-serving
  namespace: kubectl-lease
spec:
  dnsNames:
    - $(LEASE_SERVICE).$(LEASE_NAMESPACE).svc
  secretName: kubectl-lease-serving
  privateKey:
    algorithm: ECDSA
  issuerRef:
    name: kubectl-lease-ca
