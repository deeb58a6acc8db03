// RBAC answers before a request's body has arrived, and the teams' fence up to a minute later. A
// member that is removed in between is no longer fenced, and would pass both. So this policy asks
// RBAC again. No install lists it, because it must outlast the uninstall that removes the members.

import { RBAC } from '../../../../shared/kube/kinds.js';
import { DELETE_NAMESPACE_ROLE, TEAM_LABEL } from '../../../../shared/lease/labels.js';
import { PRODUCT } from '../../../../shared/product.js';

const NAME = `${PRODUCT}-team-recheck`;
const LOST = 'you lost the right to do this while the request was on its way';

function writes(group: string, resource: string, operations: string[]): object {
  return { apiGroups: [group], apiVersions: ['*'], resources: [resource], operations };
}

function demand(message: string, expression: string): object {
  return { reason: 'Forbidden', message, expression: expression.trim().replace(/\s+/g, ' ') };
}

/** The policy refuses a Namespace of this name to everyone. */
export const RECHECK_PROBE = `${NAME}-probe`;
const IS_PROBE = `request.?name.orValue('') == '${RECHECK_PROBE}'`;

const STILL_HAS_THE_VERB = `
  request.operation == 'UPDATE'
  ? authorizer.requestResource.check('patch').allowed() ||
    authorizer.requestResource.check('update').allowed()
  : authorizer.requestResource.check(request.operation.lowerAscii()).allowed()`;

// A removed member is still admin in its previews, so it keeps the verb there. What it could pass on
// is the right to patch the Namespace, and with that, to lift its Pod Security level.
const STILL_HOLDS_WHAT_IT_WRITES = `
  request.resource.resource != 'roles' || object.?rules.orValue(null) == null ||
  !object.rules.exists(rule,
    '' in rule.apiGroups && 'namespaces' in rule.resources && 'patch' in rule.verbs &&
    request.namespace in rule.?resourceNames.orValue([request.namespace])) ||
  authorizer.group('').resource('namespaces').namespace(request.namespace).name(request.namespace)
    .check('patch').allowed() ||
  authorizer.group('${RBAC}').resource('roles').namespace(request.namespace).name(request.name)
    .check('escalate').allowed()`;

// A policy cannot read a ClusterRole's rules, so whoever binds only locally gets the fence's list.
const BINDS_WHAT_A_MEMBER_MAY = `
  request.resource.resource != 'rolebindings' || object.roleRef.kind == 'Role' ||
  object.roleRef.name in ['admin', 'edit', 'view', '${DELETE_NAMESPACE_ROLE}'] ||
  !dyn(namespaceObject.metadata).?labels[?'${TEAM_LABEL}'].hasValue() ||
  authorizer.group('${RBAC}').resource('rolebindings').check('create').allowed() ||
  authorizer.group('${RBAC}').resource('clusterroles').namespace(request.namespace)
    .name(object.roleRef.name).check('bind').allowed()`;

export const RECHECK_POLICY = {
  metadata: { name: NAME },
  spec: {
    failurePolicy: 'Fail',
    matchConstraints: {
      resourceRules: [
        writes('', 'namespaces', ['CREATE', 'UPDATE', 'DELETE']),
        writes(RBAC, 'roles', ['CREATE', 'UPDATE']),
        writes(RBAC, 'rolebindings', ['CREATE']),
      ],
    },
    // The policies of one request share the authorizer's answers. So this and the fence agree on who
    // is a member, whichever asks first, and the checks below come after that answer.
    matchConditions: [
      {
        name: 'is-no-member-or-is-the-probe',
        expression: `${IS_PROBE} || !authorizer.group('kubectl-lease.io').resource('teams').check('fenced').allowed()`,
      },
    ],
    validations: [
      demand('the policy is in force', `!(${IS_PROBE})`),
      demand(LOST, STILL_HAS_THE_VERB),
      demand(LOST, STILL_HOLDS_WHAT_IT_WRITES),
      demand(
        'in a preview you may bind its own Roles, and the ClusterRoles admin, edit and view',
        BINDS_WHAT_A_MEMBER_MAY,
      ),
    ],
  },
};

export const RECHECK_BINDING = {
  metadata: { name: NAME },
  spec: { policyName: NAME, validationActions: ['Deny'] },
};
