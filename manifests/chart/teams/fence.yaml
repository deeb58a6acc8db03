# Confines the members of every team to that team's previews. Without it their rights would amount to
# cluster-admin, so "kubectl lease enable-teams" gives those rights only once it has seen this refuse.
#
# It names no team. A team is a right: `use` on teams.kubectl-lease.io, which is no real resource.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kubectl-lease-teams
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ['']
        apiVersions: ['*']
        resources: [namespaces]
        operations: [CREATE, UPDATE, DELETE]
      - apiGroups: [rbac.authorization.k8s.io]
        apiVersions: ['*']
        resources: [roles, rolebindings, clusterroles, clusterrolebindings]
        operations: [CREATE, UPDATE]
  # An error here would refuse everyone, so keep it simple. `fenced` comes with the members' rights.
  # Nobody is given `unfenced`, so only an admin's wildcard has it.
  matchConditions:
    - name: is-a-member-or-the-probe
      expression: >-
        request.?name.orValue('') == 'kubectl-lease-teams-probe' ||
        authorizer.group('kubectl-lease.io').resource('teams').check('fenced').allowed() &&
        !authorizer.group('kubectl-lease.io').resource('teams').check('unfenced').allowed()
  variables:
    # More labels and annotations that members may set. An overlay finds this by its place.
    - name: previewKeys
      expression: '[]'
    - name: resource
      expression: request.resource.resource
    - name: writesNamespace
      expression: variables.resource == 'namespaces' && request.operation != 'DELETE'
    - name: before
      expression: "request.operation == 'CREATE' ? dyn({}) : dyn(oldObject.metadata)"
    # As it was before the request, so that no patch can claim a Namespace.
    - name: target
      expression: >-
        variables.resource != 'namespaces' ? dyn(namespaceObject.metadata) :
        request.operation == 'CREATE' ? dyn(object.metadata) : variables.before
    - name: team
      expression: variables.target.?labels[?'kubectl-lease.io/team'].orValue('')
    - name: changedLabels
      expression: >-
        (dyn(object.metadata.?labels.orValue({})).map(key, key) + dyn(variables.before.?labels.orValue({})).map(key, key))
        .filter(key, object.metadata.?labels[?key] != variables.before.?labels[?key])
    - name: changedAnnotations
      expression: >-
        (dyn(object.metadata.?annotations.orValue({})).map(key, key) + dyn(variables.before.?annotations.orValue({})).map(key, key))
        .filter(key, object.metadata.?annotations[?key] != variables.before.?annotations[?key])
    # Another's network policy, mesh or webhook can select on any label, so the harmless ones are listed.
    - name: refusedLabels
      expression: >-
        variables.changedLabels.filter(key, !(
          key in ['app', 'branch', 'commit', 'owner', 'pr', 'ticket', 'version'] ||
          key in ['app.kubernetes.io/managed-by', 'app.kubernetes.io/version', 'kubernetes.io/metadata.name'] ||
          key.matches('^pod-security[.]kubernetes[.]io/(enforce|audit|warn)$') ||
          key == 'name' && object.metadata.labels[?key].orValue('') == variables.target.name ||
          key.startsWith('kubectl-lease.io/') && (key != 'kubectl-lease.io/team' || request.operation == 'CREATE') ||
          key.startsWith(variables.team + '/') ||
          key in dyn(variables.previewKeys)))
    # Programs put a domain before the annotations that they obey.
    - name: refusedAnnotations
      expression: >-
        variables.changedAnnotations.filter(key, !(
          !key.contains('/') ||
          key in ['kubernetes.io/description', 'kubectl.kubernetes.io/last-applied-configuration'] ||
          ['kubectl-lease.io/', 'meta.helm.sh/', variables.team + '/'].exists(start, key.startsWith(start)) ||
          key in dyn(variables.previewKeys)))
  validations:
    - reason: Forbidden
      message: the teams' policy is in force
      expression: request.?name.orValue('') != 'kubectl-lease-teams-probe'
    # Whoever may write these could pass the members' rights to an account that is not fenced.
    - reason: Forbidden
      message: a member of a team may not write ClusterRoles or ClusterRoleBindings
      expression: "!variables.resource.startsWith('cluster')"
    - reason: Forbidden
      messageExpression: >-
        'namespace ' + variables.target.name + ' is no preview of your team: a preview has the prefix of its team, and is made by kubectl lease'
      expression: >-
        !(variables.resource in ['namespaces', 'rolebindings']) ||
        variables.team != '' && variables.target.name.startsWith(variables.team + '-') &&
        authorizer.group('kubectl-lease.io').resource('teams').name(variables.team).check('use').allowed()
    - reason: Forbidden
      message: a preview's label pod-security.kubernetes.io/enforce must be baseline or restricted
      expression: >-
        !variables.writesNamespace ||
        request.operation == 'UPDATE' && !('pod-security.kubernetes.io/enforce' in variables.changedLabels) ||
        object.metadata.?labels[?'pod-security.kubernetes.io/enforce'].orValue('') in ['baseline', 'restricted']
    - reason: Forbidden
      messageExpression: >-
        'the label or annotation ' + (variables.refusedLabels + variables.refusedAnnotations)[0] +
        ' could reach beyond a preview: use a key that begins with ' + variables.team + '/, or have an admin add it to previewKeys'
      expression: >-
        !variables.writesNamespace || size(variables.refusedLabels) + size(variables.refusedAnnotations) == 0
    - reason: Forbidden
      message: a member of a team may not change a preview's owners
      expression: >-
        !variables.writesNamespace || object.metadata.?ownerReferences == variables.before.?ownerReferences
    # A member can act as any service account in its preview, and those are not fenced. These two
    # keep it from handing them the right to change the Namespace, or to bind roles.
    - reason: Forbidden
      message: a member of a team may not write a Role that changes Namespaces or binds roles
      expression: >-
        variables.resource != 'roles' || object.?rules.orValue(null) == null || object.rules.all(rule,
          rule.verbs.all(verb, verb in ['get', 'list', 'watch']) ||
          !('bind' in rule.verbs) && !('*' in rule.resources) && !('namespaces' in rule.resources))
    - reason: Forbidden
      message: in a preview you may bind its own Roles, and the ClusterRoles admin, edit and view
      expression: >-
        variables.resource != 'rolebindings' || object.roleRef.kind == 'Role' ||
        object.roleRef.name in ['admin', 'edit', 'view', 'kubectl-lease-delete-namespace'] ||
        authorizer.group('rbac.authorization.k8s.io').resource('clusterroles').name(object.roleRef.name).check('bind').allowed()
