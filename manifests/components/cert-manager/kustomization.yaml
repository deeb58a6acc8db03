# cert-manager issues the webhook's certificate and injects its CA, in place of the server.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - self-signed-issuer.yaml
  - ca-certificate.yaml
  - ca-issuer.yaml
  - serving-certificate.yaml

patches:
  - target:
      kind: MutatingWebhookConfiguration
      name: kubectl-lease
    patch: |-
      apiVersion: admissionregistration.k8s.io/v1
      kind: MutatingWebhookConfiguration
      metadata:
        name: kubectl-lease
        annotations:
          cert-manager.io/inject-ca-from: kubectl-lease/kubectl-lease-serving
  - target:
      kind: Deployment
      name: kubectl-lease
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --tls-cert=/tls/tls.crt
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --tls-key=/tls/tls.key
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts
        value: [{ name: tls, mountPath: /tls, readOnly: true }]
      - op: add
        path: /spec/template/spec/volumes
        value: [{ name: tls, secret: { secretName: kubectl-lease-serving } }]
