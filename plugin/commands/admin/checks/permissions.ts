import { isAllowed, type Permission } from '../../../../shared/kube/reviews.js';
import { LEADER_LEASE } from '../../../../shared/lease/labels.js';
import { PRODUCT } from '../../../../shared/product.js';
import { isAnonymous } from '../../../../shared/reaping/anonymity.js';
import { accountIn } from '../../../../shared/store/servers.js';
import { howToReapply, userRoleOption } from './advice.js';
import { fail, ok, type Caller, type Checkup, type Finding } from './finding.js';

const LEASES = { group: 'coordination.k8s.io', resource: 'leases' };
const PODS = { group: '', resource: 'pods' };
const EVENTS = { group: '', resource: 'events' };
const NAMESPACES = { group: '', resource: 'namespaces' };
const WEBHOOKS = {
  group: 'admissionregistration.k8s.io',
  resource: 'mutatingwebhookconfigurations',
};

function each(verbs: string, on: Omit<Permission, 'verb'>): Permission[] {
  return verbs.split(' ').map((verb) => ({ ...on, verb }));
}

async function missing(
  { client }: Caller,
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

export async function checkYourPermissions(
  caller: Caller,
  checkup: Promise<Checkup>,
): Promise<Finding> {
  const { namespace } = caller;
  const lacking = await missing(caller, [
    ...each('get list watch create update delete', { ...LEASES, namespace }),
    ...each('get watch patch delete', { ...PODS, namespace }),
    ...each('list create', { ...EVENTS, namespace }),
  ]);
  if (!lacking) return ok(`you may use Leases and pods in namespace ${namespace}`);
  return fail(
    `missing permission in namespace ${namespace}: you may not ${lacking}`,
    `ask for: kubectl -n ${namespace} create rolebinding ${PRODUCT}-user ${await userRoleOption(await checkup)} --user YOU`,
  );
}

/** In one namespace, or in all of them. */
function reapingNeeds(namespace: string | undefined): Permission[] {
  return [
    ...each('get list watch update delete', { ...LEASES, namespace }),
    ...each('get list watch delete', { ...PODS, namespace }),
    ...each('create', { ...PODS, namespace, subresource: 'eviction' }),
    ...each('create', { ...EVENTS, namespace }),
    ...each(namespace ? 'get' : 'get list watch', { ...NAMESPACES, namespace, name: namespace }),
  ];
}

function ownNeeds({ serverNamespace: namespace, webhook, report }: Checkup): Permission[] {
  const leases = [
    ...each(report?.namespaces ? 'get list watch create' : 'create', { ...LEASES, namespace }),
    ...(report?.namespaces ? each('update', { ...LEASES, namespace, name: LEADER_LEASE }) : []),
  ];
  if (!webhook?.secret) return leases;
  const secrets = { group: '', resource: 'secrets', namespace };
  return [
    ...leases,
    ...each('get patch', { ...WEBHOOKS, name: webhook.configuration }),
    ...each('create', secrets),
    ...each('get update', { ...secrets, name: webhook.secret }),
  ];
}

export async function checkServerPermissions(checkup: Checkup): Promise<Finding> {
  const { report, account } = checkup;
  if (report?.user && !accountIn(report))
    return {
      grade: 'skip',
      text: `the server runs as ${report.user}, which is no service account`,
    };
  const scopes = (report?.namespaces?.filter((name) => !isAnonymous(name)) ?? [undefined]).map(
    async (namespace) => {
      const lacking = await missing(checkup, reapingNeeds(namespace), account);
      return lacking && namespace ? `${lacking} in namespace ${namespace}` : lacking;
    },
  );
  const all = await Promise.all([...scopes, missing(checkup, ownNeeds(checkup), account)]);
  const lacking = all.filter(Boolean).join('; ');
  if (!lacking) return ok("the server's service account has what it needs");
  return fail(
    `missing permission: the server may not ${lacking}`,
    `restore its roles: ${await howToReapply(checkup)}`,
  );
}
