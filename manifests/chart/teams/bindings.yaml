# "kubectl lease enable-teams" finds the fence by this label.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kubectl-lease-teams
  labels:
    kubectl-lease.io/teams: fence
spec:
  policyName: kubectl-lease-teams
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kubectl-lease-team-label
spec:
  policyName: kubectl-lease-team-label
  validationActions: [Deny]
