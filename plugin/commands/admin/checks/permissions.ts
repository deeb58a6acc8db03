import { isAllowed, type Permission } from '../../../../shared/kube/reviews.js';
import { CERTIFICATE_SECRET } from '../../../../shared/lease/labels.js';
import { PRODUCT } from '../../../../shared/product.js';
import { APPLY, fail, ok, type Checkup, type Finding } from './finding.js';

const LEASES = { group: 'coordination.k8s.io', resource: 'leases' };
const PODS = { group: '', resource: 'pods' };
const EVENTS = { group: '', resource: 'events' };
const WEBHOOKS = {
  group: 'admissionregistration.k8s.io',
  resource: 'mutatingwebhookconfigurations',
};

function each(verbs: string, on: Omit<Permission, 'verb'>): Permission[] {
  return verbs.split(' ').map((verb) => ({ ...on, verb }));
}

async function missing(
  { client }: Checkup,
  needs: readonly Permission[],
  account?: { namespace: string; name: string },
): Promise<string> {
  const allowed = await Promise.all(needs.map((need) => isAllowed(client, need, account)));
  return needs
    .filter((_, index) => !allowed[index])
    .map(
      ({ verb, resource, subresource }) =>
        `${verb} ${resource}${subresource ? `/${subresource}` : ''}`,
    )
    .join(', ');
}

export async function checkYourPermissions(checkup: Checkup): Promise<Finding> {
  const { namespace } = checkup;
  const lacking = await missing(checkup, [
    ...each('get list watch create update delete', { ...LEASES, namespace }),
    ...each('get watch patch delete', { ...PODS, namespace }),
    ...each('list create', { ...EVENTS, namespace }),
  ]);
  if (!lacking) return ok(`you may use Leases and pods in namespace ${namespace}`);
  return fail(
    `missing permission in namespace ${namespace}: you may not ${lacking}`,
    `ask for: kubectl -n ${namespace} create rolebinding ${PRODUCT}-user --clusterrole ${PRODUCT}-user --user YOU`,
  );
}

export async function checkServerPermissions(checkup: Checkup): Promise<Finding> {
  const namespace = checkup.serverNamespace;
  const secrets = { group: '', resource: 'secrets', namespace };
  const needs = [
    ...each('get list watch update delete', LEASES),
    ...each('create', { ...LEASES, namespace }),
    ...each('get list watch delete', PODS),
    ...each('create', { ...PODS, subresource: 'eviction' }),
    ...each('create', EVENTS),
    ...each('get list watch', { group: '', resource: 'namespaces' }),
    ...each('get patch', { ...WEBHOOKS, name: PRODUCT }),
    ...each('create', secrets),
    ...each('get update', { ...secrets, name: CERTIFICATE_SECRET }),
  ];
  const lacking = await missing(checkup, needs, { namespace, name: PRODUCT });
  if (!lacking) return ok("the server's service account has what it needs");
  return fail(`missing permission: the server may not ${lacking}`, `restore its roles: ${APPLY}`);
}
