// The ClusterRole by which the server deletes an armed Namespace, and no other.

import { isDeepStrictEqual } from 'node:util';
import type { ClusterRole } from '../../../../shared/kube/kinds.js';
import { unlessForbidden } from '../../../../shared/kube/retry.js';
import { isAllowed } from '../../../../shared/kube/reviews.js';
import { DELETE_NAMESPACE_ROLE } from '../../../../shared/lease/labels.js';
import { accountIn, findInstallRole, installIn } from '../../../../shared/store/servers.js';
import { howToReapply } from './advice.js';
import { fail, ok, type Checkup, type Finding } from './finding.js';

const ROLE = `ClusterRole ${DELETE_NAMESPACE_ROLE}`;
const ONLY_RM = 'so only --rm deletes an armed Namespace';

/** Undefined if the role is as it is shipped. */
function faultIn(role: ClusterRole, { report }: Checkup): string | undefined {
  const install = installIn(role);
  const actual = accountIn(report);
  if (!install) return "does not name the server's service account";
  const named = `${install.namespace}/${install.account}`;
  if (actual && named !== `${actual.namespace}/${actual.name}`)
    return `names the service account ${named}, and the server runs as ${actual.namespace}/${actual.name}`;
  // The API server fills in no defaults here, and every armed Namespace grants whatever is added.
  const rules = [{ apiGroups: [''], resources: ['namespaces'], verbs: ['delete'] }];
  return isDeepStrictEqual(role.rules, rules)
    ? undefined
    : 'must allow deleting namespaces, and nothing else';
}

export async function checkNamespaceRole(checkup: Checkup): Promise<Finding> {
  const { client, account, report } = checkup;
  if (report?.namespaces) return ok(`the server is confined, ${ONLY_RM}`);
  const need = { verb: 'delete', resource: 'namespaces' };
  const [role, mayDeleteAny] = await Promise.all([
    // If it could not be read before, this tells a missing one from a forbidden one.
    checkup.role ?? findInstallRole(client),
    isAllowed(client, need, account).catch(unlessForbidden),
  ]);
  if (!role) {
    const change = { value: 'reapNamespaces=true', flag: `add ${ROLE}` };
    const fix = `unless that is meant: ${await howToReapply(checkup, change)}`;
    return { grade: 'warn', text: `there is no ${ROLE}, ${ONLY_RM}`, fix };
  }
  const fault = faultIn(role, checkup);
  if (fault) return fail(`${ROLE} ${fault}`, await howToReapply(checkup));
  if (!mayDeleteAny) return ok(`${ROLE} lets the server delete a Namespace once it is armed`);
  return {
    grade: 'warn',
    text: 'the server may delete every Namespace, and needs that right only inside the armed ones',
    fix: `delete the ClusterRoleBinding that gives it to service account ${account.namespace}/${account.name}`,
  };
}
