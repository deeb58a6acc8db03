# What all teams share. Each team is then one file, a copy of team.yaml, which is applied by itself:
# an overlay would rename its objects, and move them to the server's namespace.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

configurations:
  - references.yaml

resources:
  # They are kept in the chart, because Helm reads no file outside it.
  - ../../chart/teams
  - server-role.yaml
