# Scraping and alert rules for a cluster that runs the Prometheus Operator.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

# They are kept in the chart, because Helm reads no file outside it.
resources:
  - ../../chart/alerts
