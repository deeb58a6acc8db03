# RBAC answers before a request's body has arrived, and the fence afterwards. So a member that is
# removed in between would pass both. This asks RBAC again, and so refuses nobody who has the right.
# Bindings need no such check, since Kubernetes itself asks last whether the role may be bound.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kubectl-lease-team-recheck
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ['']
        apiVersions: ['*']
        resources: [namespaces]
        operations: [CREATE, UPDATE, DELETE]
  validations:
    - reason: Forbidden
      message: you lost the right to do this while the request was on its way
      expression: >-
        request.operation == 'UPDATE'
        ? authorizer.requestResource.check('patch').allowed() || authorizer.requestResource.check('update').allowed()
        : authorizer.requestResource.check(request.operation.lowerAscii()).allowed()
