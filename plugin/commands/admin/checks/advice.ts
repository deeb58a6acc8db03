// Advice that fits how the server was installed: by Helm or from manifests, and under which names.

import type { KubeObject } from '../../../../shared/kube/objects.js';
import { PRODUCT } from '../../../../shared/product.js';
import { installIn } from '../../../../shared/store/servers.js';
import type { Checkup } from './finding.js';

const SERVICE_ACCOUNT = { apiVersion: 'v1', kind: 'ServiceAccount', plural: 'serviceaccounts' };
/** Helm puts this on all that it installs. */
const RELEASE_ANNOTATION = 'meta.helm.sh/release-name';
/** The chart sets this, and the kustomization does not. */
const INSTANCE_LABEL = 'app.kubernetes.io/instance';

export const HOW_TO_INSTALL = `kubectl apply -k manifests, or helm install ${PRODUCT} manifests/chart -n ${PRODUCT} --create-namespace`;

/** One of the install's objects, if the caller may read any. */
async function sampleOf({ client, role, account }: Checkup): Promise<KubeObject | undefined> {
  if (role && installIn(role)?.namespace === account.namespace) return role;
  const accounts = client.resource(SERVICE_ACCOUNT, account.namespace);
  return accounts.find(account.name).catch(() => undefined);
}

/** How to put the install's objects back, with a `change` to the server's settings if one is given. */
export async function howToReapply(
  checkup: Checkup,
  change?: { readonly value: string; readonly flag: string },
): Promise<string> {
  const sample = await sampleOf(checkup);
  const release = sample?.metadata.annotations?.[RELEASE_ANNOTATION];
  const set = change ? ` --set ${change.value}` : '';
  if (release)
    return `helm upgrade ${release} CHART -n ${checkup.serverNamespace} --reuse-values${set}`;
  if (!sample) return `ask whoever installed the server to ${change?.flag ?? 'apply it again'}`;
  if (sample.metadata.labels?.[INSTANCE_LABEL])
    return `render the chart${change ? ` with${set}` : ''}, and apply it again`;
  const apply = 'kubectl apply -k DIR, where DIR is the kustomization that you installed';
  return change ? `${change.flag}, and then ${apply}` : apply;
}

/** The name of another object of a kustomize install. An overlay may add a prefix or a suffix. */
export function siblingName(account: string, ending: string): string {
  return account.replace(new RegExp(`${PRODUCT}(?!.*${PRODUCT})`), `$&-${ending}`);
}

/** The option of `kubectl create rolebinding` that names the role for the plugin's users. */
export async function userRoleOption(checkup: Checkup): Promise<string> {
  const sample = await sampleOf(checkup);
  const { name } = checkup.account;
  if (sample?.metadata.labels?.[INSTANCE_LABEL]) {
    const confinedTo = checkup.report?.namespaces;
    if (!confinedTo) return `--clusterrole ${name}-user`;
    if (confinedTo.includes(checkup.namespace)) return `--role ${name}-user`;
  } else if (sample && name.includes(PRODUCT)) {
    return `--clusterrole ${siblingName(name, 'user')}`;
  }
  return '--clusterrole edit';
}

export function inspectServer({ serverNamespace, webhook, account }: Checkup): string {
  const name = webhook?.service ?? account.name;
  return `kubectl -n ${serverNamespace} get pods; kubectl -n ${serverNamespace} logs deployment/${name}`;
}
