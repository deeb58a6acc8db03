# cert-manager issues the webhook's certificate and injects its CA, in place of the server.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - self-signed-issuer.yaml
  - ca-certificate.yaml
  - ca-issuer.yaml
  - serving-certificate.yaml

configurations:
  - references.yaml

# kustomize calls vars deprecated, but only they are filled in after an overlay's namePrefix and
# namespace. A replacement here would run before those, and copy the old names.
vars:
  - name: LEASE_SERVICE
    objref: { apiVersion: v1, kind: Service, name: kubectl-lease }
  - name: LEASE_NAMESPACE
    objref: { apiVersion: v1, kind: Service, name: kubectl-lease }
    fieldref: { fieldPath: metadata.namespace }
  - name: LEASE_CERTIFICATE
    objref: { apiVersion: cert-manager.io/v1, kind: Certificate, name: kubectl-lease-serving }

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
          cert-manager.io/inject-ca-from: $(LEASE_NAMESPACE)/$(LEASE_CERTIFICATE)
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
