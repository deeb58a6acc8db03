# Scraping and alert rules for a cluster that runs the Prometheus Operator.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

# They are kept in the chart, because Helm reads no file outside it.
resources:
  - ../../chart/alerts

configurations:
  - references.yaml

# kustomize calls vars deprecated, but only they are filled in after an overlay's namespace.
vars:
  - name: INSTALL_NAMESPACE
    objref: { apiVersion: v1, kind: Service, name: kubectl-lease }
    fieldref: { fieldPath: metadata.namespace }
