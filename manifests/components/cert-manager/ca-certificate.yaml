# A lasting CA, so that caBundle stays the same while the pods catch up with a renewed leaf.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: kubectl-lease-ca
  namespace: kubectl-lease
spec:
  isCA: true
  commonName: kubectl-lease-ca
  duration: 87600h
  secretName: kubectl-lease-ca
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Never
  issuerRef:
    name: kubectl-lease-self-signed
