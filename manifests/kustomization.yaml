apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

# Point this at the image that you built and pushed.
images:
  - name: kubectl-lease
    newName: kubectl-lease
    newTag: 0.4.0

labels:
  - pairs:
      app.kubernetes.io/name: kubectl-lease

resources:
  - namespace.yaml
  - base
