# The label that names a Namespace's team also says where the server records its deletion. So only
# that team's members, and admins, may set it. This sees no Namespace without the label.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kubectl-lease-team-label
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions: [{ key: kubectl-lease.io/team, operator: Exists }]
    resourceRules:
      - apiGroups: ['']
        apiVersions: ['*']
        resources: [namespaces, namespaces/status, namespaces/finalize]
        operations: [CREATE, UPDATE]
  variables:
    - name: team
      expression: object.metadata.?labels[?'kubectl-lease.io/team'].orValue('')
  validations:
    - reason: Forbidden
      message: only a member of a team may give a Namespace that team's label
      expression: >-
        variables.team == '' ||
        request.operation == 'UPDATE' && oldObject.metadata.?labels[?'kubectl-lease.io/team'].orValue('') == variables.team ||
        authorizer.group('kubectl-lease.io').resource('teams').name(variables.team).check('use').allowed()
