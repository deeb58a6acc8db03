# The fence. RBAC gives the server whole verbs, and this limits each to the server's business.
# The server's own rules are in shared/subjects/. Whatever they do must be allowed here.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kubectl-lease-server
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: ['*']
        resources: [mutatingwebhookconfigurations]
        operations: [UPDATE]
      - apiGroups: ['']
        apiVersions: ['*']
        resources: [pods, namespaces]
        operations: [DELETE]
      - apiGroups: ['']
        apiVersions: ['*']
        resources: [pods/eviction]
        operations: [CREATE]
      - apiGroups: ['']
        apiVersions: ['*']
        resources: [secrets]
        operations: [CREATE, UPDATE]
      - apiGroups: [coordination.k8s.io]
        apiVersions: ['*']
        resources: [leases]
        operations: [CREATE, UPDATE, DELETE]

  # An error here would refuse everyone, the nodes too, so this must stay too simple to fail.
  #
  # The chart puts the account's exact name here. kustomize renames nothing inside an expression, so
  # it knows the server by the verb `fenced` in its ClusterRole. An admin's wildcard has that verb
  # too, but also every other. The test of the name spares everyone else the authorizer, and a
  # server that fails only that test refuses to run: see webhook/program/fence-check.ts.
  matchConditions:
    - name: is-the-server
      expression: |-
        request.userInfo.username.startsWith('system:serviceaccount:') &&
        request.userInfo.username.contains('kubectl-lease') &&
        authorizer.group('kubectl-lease.io').resource('server').check('fenced').allowed() &&
        !authorizer.group('kubectl-lease.io').resource('server').check('unfenced').allowed()

  variables:
    # Of the object as it is stored.
    - name: labels
      expression: dyn(oldObject).metadata.?labels.orValue({})
    # What --gc-selector selects. The chart fills it in. Overlays patch it by its place in this list.
    - name: matchesGcSelector
      expression: 'false'
    - name: action
      expression: request.operation + ' ' + request.resource.resource
    - name: old
      expression: dyn(oldObject)
    - name: new
      expression: dyn(object)
    - name: newLabels
      expression: variables.new.metadata.?labels.orValue({})
    - name: namespaceSays
      expression: namespaceObject.metadata.?labels[?'kubectl-lease.io/reap'].orValue('')
    - name: namespaceConsents
      expression: variables.namespaceSays in ['true', 'evict']
    - name: objectSays
      expression: variables.labels[?'kubectl-lease.io/reap'].orValue('')
    # A UID that is not the object's own was copied from another pod, and counts as no label.
    - name: objectIsSilent
      expression: |-
        !('kubectl-lease.io/reap' in variables.labels) ||
        variables.objectSays.matches('^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$')
    - name: isKept
      expression: |-
        variables.old.metadata.?annotations[?'kubectl-lease.io/armed-by'].orValue('') ==
        variables.old.metadata.uid + ' kept'
    - name: isLeaderLease
      expression: |-
        request.name == 'kubectl-lease-reaper' &&
        request.userInfo.username.startsWith('system:serviceaccount:' + request.namespace + ':')
    - name: isStamping
      expression: variables.action == 'UPDATE leases' && !variables.isLeaderLease
    - name: saysPodBacked
      expression: |-
        variables.labels[?'kubectl-lease.io/pod-backed'].orValue('') == 'true' ||
        variables.labels[?'kubectl-lease.io/kind'].orValue('') == 'pod'

  validations:
    - message: the server may change only caBundle
      reason: Forbidden
      expression: |-
        variables.action != 'UPDATE mutatingwebhookconfigurations' ||
        ['labels', 'annotations', 'finalizers', 'ownerReferences'].all(field,
          variables.new.metadata[?field] == variables.old.metadata[?field]) &&
        variables.new.?webhooks.orValue([]).map(hook, hook.name) ==
          variables.old.webhooks.map(hook, hook.name) &&
        variables.new.webhooks.all(new, variables.old.webhooks.all(old, new.name != old.name ||
          [new, old].all(hook,
            hook.all(field, field == 'clientConfig' || new[?field] == old[?field]) &&
            hook.clientConfig.all(field,
              field == 'caBundle' || new.clientConfig[?field] == old.clientConfig[?field]))))

    - message: the server may delete only a pod that consents to it, by the label kubectl-lease.io/reap
      reason: Forbidden
      expression: |-
        variables.action != 'DELETE pods' ||
        variables.namespaceSays != 'never' && !variables.isKept && (
          variables.objectSays == variables.old.metadata.uid
            ? variables.namespaceSays != 'evict'
            : variables.objectSays == 'true' || variables.objectIsSilent && variables.namespaceSays == 'true')

    # This is an eviction. It does not show a policy its pod, so only the Namespace can consent.
    - message: the server may evict only in a Namespace labelled kubectl-lease.io/reap=evict or true
      reason: Forbidden
      expression: variables.action != 'CREATE pods' || variables.namespaceConsents

    - message: the server may delete only an armed Namespace
      reason: Forbidden
      expression: |-
        variables.action != 'DELETE namespaces' ||
        variables.labels[?'kubectl-lease.io/armed'].orValue('') == variables.old.metadata.uid &&
        (variables.objectIsSilent || variables.objectSays in ['true', 'evict']) && !variables.isKept &&
        request.name != 'default' && !request.name.startsWith('kube-')

    # Kubernetes would fill a Secret of another type with any account's token, and Helm would take one
    # with its labels for a release. The Role names the one Secret that the server may update.
    - message: the server may create only its own TLS Secret
      reason: Forbidden
      expression: |-
        variables.action != 'CREATE secrets' ||
        variables.new.type == 'kubernetes.io/tls' &&
        variables.newLabels.all(key, key == 'app.kubernetes.io/managed-by') &&
        !has(variables.new.metadata.annotations) &&
        authorizer.requestResource.check('update').allowed()

    - message: the server may change only the data of its Secret
      reason: Forbidden
      expression: |-
        variables.action != 'UPDATE secrets' ||
        ['labels', 'annotations', 'finalizers', 'ownerReferences'].all(field,
          variables.new.metadata[?field] == variables.old.metadata[?field])

    - message: the server may create only the Lease of its own election
      reason: Forbidden
      expression: variables.action != 'CREATE leases' || variables.isLeaderLease

    # A stamp may add labels, so a stamped Lease must not count as selected.
    - message: >-
        the server may delete only a Lease that is labelled kubectl-lease.io/gc or
        kubectl-lease.io/owns-objects, or that the policy's matchesGcSelector selects
      reason: Forbidden
      expression: |-
        variables.action != 'DELETE leases' ||
        request.namespace != 'kube-node-lease' && (
          variables.labels[?'kubectl-lease.io/owns-objects'].orValue('') == 'true'
            ? variables.namespaceSays != 'never'
            : variables.labels[?'kubectl-lease.io/gc'].orValue('') == 'true' ||
              variables.matchesGcSelector &&
              variables.labels[?'kubectl-lease.io/pod-backed'].orValue('') != 'true')

    - message: the server may change another's Lease only by adding a stamp
      reason: Forbidden
      expression: |-
        !variables.isStamping ||
        variables.new.?spec == variables.old.?spec &&
        ['annotations', 'finalizers'].all(field,
          variables.new.metadata[?field] == variables.old.metadata[?field]) &&
        variables.newLabels[?'kubectl-lease.io/pod-backed'].orValue('') == 'true' &&
        variables.labels.all(key, key in variables.newLabels) &&
        variables.newLabels.all(key,
          variables.newLabels[?key] == variables.labels[?key] ||
          key == 'kubectl-lease.io/pod-backed' ||
          key == 'kubectl-lease.io/kind' && variables.newLabels[key] == 'pod' ||
          !key.startsWith('kubectl-lease.io/') && !(key in variables.labels)) &&
        variables.new.metadata.?ownerReferences.orValue([]).all(owner,
          owner.apiVersion == 'v1' && owner.kind == 'Pod' && owner.name == request.name) &&
        (!has(variables.old.metadata.ownerReferences) ||
          variables.new.metadata.?ownerReferences == variables.old.metadata.?ownerReferences)

    # A false owner gets a Lease deleted. The pod's consent cannot be seen from here, so a Lease that is
    # held in another name, or was, needs its own label or the Namespace's.
    - message: the server may stamp only a Lease that can be a pod's
      reason: Forbidden
      expression: |-
        !variables.isStamping ||
        !(request.namespace in ['kube-system', 'kube-node-lease']) &&
        namespaceObject.metadata.?labels[?'kubectl-lease.io/pod-backed'].orValue('') != 'false' &&
        variables.namespaceSays != 'never' &&
        request.name != 'kubectl-lease-namespace' &&
        variables.labels[?'kubectl-lease.io/pod-backed'].orValue('') != 'false' &&
        variables.labels[?'kubectl-lease.io/owns-objects'].orValue('') != 'true' && (
          variables.saysPodBacked || variables.namespaceConsents ||
          variables.old.spec.?holderIdentity.orValue('') == request.name ||
          !has(variables.old.spec.holderIdentity) && has(variables.old.spec.renewTime) ||
          variables.old.spec.?holderIdentity.orValue('') == '' &&
          !has(variables.old.spec.acquireTime) && !has(variables.old.spec.leaseTransitions))
