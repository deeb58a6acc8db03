# The fence is kept in the chart, because Helm reads no file outside it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - policy.yaml
  - binding.yaml
  - home-binding.yaml
