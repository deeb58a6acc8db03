nameReference:
  - kind: Issuer
    group: cert-manager.io
    fieldSpecs:
      - kind: Certificate
        path: spec/issuerRef/name
varReference:
  - kind: Certificate
    path: spec/dnsNames
