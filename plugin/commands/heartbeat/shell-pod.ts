// The pod that `shell` starts, from the options that `kubectl run` and `kubectl debug` have.

import { choice, repeated, value, type Flag, type Values } from '../../../shared/flags/flag.js';
import { ApiError, hasStatus } from '../../../shared/kube/errors.js';
import type { Pod } from '../../../shared/kube/kinds.js';
import { isMap } from '../../../shared/kube/objects.js';
import { MANAGED_BY_LABEL, REAP_LABEL } from '../../../shared/lease/labels.js';
import { PRODUCT } from '../../../shared/product.js';
import { InputError, quote } from '../../../shared/text/input-error.js';
import { checkLabels, checkName, checkText, parseLabels } from '../../../shared/text/names.js';

export const CONTAINER = 'shell';
/** Most images run as root unless told otherwise, which `runAsNonRoot` would refuse. */
const NOBODY = 65534;

const PROFILES = {
  general: undefined,
  baseline: undefined,
  restricted: {
    runAsNonRoot: true,
    runAsUser: NOBODY,
    runAsGroup: NOBODY,
    allowPrivilegeEscalation: false,
    capabilities: { drop: ['ALL'] },
    seccompProfile: { type: 'RuntimeDefault' },
  },
  netadmin: { capabilities: { add: ['NET_ADMIN', 'NET_RAW'] } },
  sysadmin: { privileged: true },
};

/** What the API server's refusal says, and the flag that answers it. */
const REMEDIES: readonly (readonly [RegExp, string])[] = [
  [/violates PodSecurity "restricted/, '--profile=restricted'],
  [/violates PodSecurity "baseline/, '--profile=baseline'],
  [/must specify .*(?<!limits\.)\b(cpu|memory)/, '--requests=cpu=100m,memory=128Mi'],
  [/must specify .*limits\./, '--limits=cpu=500m,memory=256Mi'],
  [/exceeded quota.*(cpu|memory)|m(ax|in)imum \w+ usage/, 'other --requests and --limits'],
  [/service ?account/i, 'another --service-account'],
];

function pairs(texts: readonly string[]): [string, string][] {
  return texts.map((text) => {
    const equals = text.indexOf('=');
    if (equals > 0) return [text.slice(0, equals), text.slice(equals + 1)];
    throw new InputError(`${quote(text)} must be written NAME=VALUE`);
  });
}

function quantities(what: string): Flag<Record<string, string>> {
  return repeated(`Resource ${what}, such as cpu=100m,memory=128Mi`, (texts) => {
    const given = pairs(texts.flatMap((text) => text.split(',')));
    const bad = given.find(
      ([, amount]) => !/^(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d+)?$/.test(amount),
    );
    if (bad) throw new InputError(`${quote(bad[1])} is not a quantity, such as 100m or 128Mi`);
    return Object.fromEntries(given);
  });
}

function parseOverrides(text: string): object {
  let overrides: unknown;
  try {
    overrides = JSON.parse(text);
  } catch {
    throw new InputError(`${quote(text)} is not JSON`);
  }
  if (isMap(overrides)) return overrides;
  throw new InputError('it must be a JSON object, such as {"spec":{"hostNetwork":true}}');
}

export const POD_FLAGS = {
  image: value('The image to run, which must have sh', (given) => checkText('image', given)),
  'image-pull-policy': choice('When to pull the image', ['Always', 'IfNotPresent', 'Never']),
  profile: choice('Its security settings', Object.keys(PROFILES) as (keyof typeof PROFILES)[]),
  env: repeated('A NAME=VALUE variable for the container; may be repeated', pairs),
  labels: {
    ...repeated('Labels for the pod, as key=value with commas between', (texts) =>
      checkLabels(parseLabels(texts)),
    ),
    short: 'l',
  },
  'service-account': value('The service account to run as', checkName),
  node: value('The node to run on', checkName),
  requests: quantities('requests'),
  limits: quantities('limits'),
  overrides: value(
    'JSON to merge into the pod. Containers and variables merge by name',
    parseOverrides,
  ),
};

/** A JSON merge patch, but that lists of named things merge by name. */
function merged(base: unknown, patch: unknown): unknown {
  const nameOf = (item: unknown): unknown => isMap(item) && item.name;
  if (Array.isArray(base) && Array.isArray(patch) && base.every(nameOf) && patch.every(nameOf)) {
    const byName = new Map<unknown, unknown>(base.map((item) => [nameOf(item), item]));
    for (const item of patch) byName.set(nameOf(item), merged(byName.get(nameOf(item)), item));
    return [...byName.values()];
  }
  if (!isMap(patch)) return patch;
  const fields = new Map(Object.entries(isMap(base) ? base : {}));
  for (const [key, change] of Object.entries(patch)) {
    if (change === null) fields.delete(key);
    else fields.set(key, merged(fields.get(key), change));
  }
  return Object.fromEntries(fields);
}

/** `sh` idles on its open stdin. The user's command comes by exec, so none of its output is missed. */
export function shellPod(namespace: string, name: string, flags: Values<typeof POD_FLAGS>): Pod {
  const { image, requests, limits } = flags;
  if (!image) throw new InputError('--image is required');
  const container = {
    name: CONTAINER,
    image,
    imagePullPolicy: flags['image-pull-policy'],
    command: ['sh'],
    stdin: true,
    // Kubernetes would expand $(NAME), and turn $$ into $.
    env: flags.env.map(([key, text]) => ({ name: key, value: text.split('$').join('$$') })),
    resources: { requests, limits },
    securityContext: PROFILES[flags.profile ?? 'general'],
  };
  const labels = { [MANAGED_BY_LABEL]: PRODUCT, ...flags.labels, [REAP_LABEL]: 'true' };
  const spec = {
    restartPolicy: 'Never',
    terminationGracePeriodSeconds: 1,
    serviceAccountName: flags['service-account'],
    nodeName: flags.node,
    containers: [container],
  };
  const plain = { apiVersion: 'v1', kind: 'Pod', metadata: { name, namespace, labels }, spec };
  const pod = merged(plain, flags.overrides ?? {}) as Partial<Pod>;
  const { metadata } = pod;
  const isSame = metadata?.name === name && metadata.namespace === namespace && !metadata.uid;
  if (isSame && metadata.labels?.[REAP_LABEL] === 'true' && !metadata.ownerReferences)
    return { ...pod, metadata };
  throw new InputError(
    `--overrides cannot change the pod's name, namespace, UID, owners or ${REAP_LABEL} label`,
  );
}

/** For `.catch`: adds to a refusal the flags that would get the pod in. */
export function withRemedy(error: unknown): never {
  if (!hasStatus(error, 403)) throw error;
  // A role's refusal names the caller, who may be a service account.
  const isRole = error.message.includes('cannot create resource');
  const flags = REMEDIES.filter(([sign]) => !isRole && sign.test(error.message)).map(
    ([, flag]) => flag,
  );
  if (flags.length === 0) throw error;
  throw new ApiError(error.status, `${error.message}. Try ${flags.join(' ')}`, error.kind);
}
