// What a client finds out before it arms a Namespace, and what it may have to wait for.

import type { Terms } from '../../heartbeat/rules/terms.js';
import { hasStatus, isConflict } from '../../kube/errors.js';
import type { Call } from '../../kube/http/transport.js';
import { RBAC, type Namespace, type RoleBinding } from '../../kube/kinds.js';
import { unlessForbidden } from '../../kube/retry.js';
import { isAllowed } from '../../kube/reviews.js';
import { LEADER_LEASE, NAMESPACE_LEASE } from '../../lease/labels.js';
import type { Lease } from '../../lease/lease.js';
import { PRODUCT } from '../../product.js';
import { Client } from '../../store/client.js';
import { LeaseError, Refusal } from '../../store/errors.js';
import type { Install } from '../../store/servers.js';
import { formatWait } from '../../text/duration.js';
import { findBinding } from './arming.js';
import { isArmed, isKeptNamespace, wasArmed, whyProtected } from './rules/mark.js';

const POLL_MS = 500;
const TERMINATING_MS = 300_000;
/** For what a controller adds to a new Namespace: the caller's rights, and the default ServiceAccount. */
const PREPARING_MS = 30_000;

const PROBE_TIMEOUT_MS = 5000;

const RIGHTS = {
  'delete namespaces': { verb: 'delete', resource: 'namespaces' },
  'patch namespaces': { verb: 'patch', resource: 'namespaces' },
  'create leases': { verb: 'create', resource: 'leases', group: 'coordination.k8s.io' },
  'create rolebindings': { verb: 'create', resource: 'rolebindings', group: RBAC },
} as const;
type Right = keyof typeof RIGHTS;

export interface Survey {
  /** Undefined if there is none, or the caller may not read it. */
  readonly found: Namespace | undefined;
  readonly isHidden: boolean;
  /** A server's Lease is in it. */
  readonly hasLeader: boolean;
  /** Its own Lease. Undefined if there is none, or the caller may not read it. */
  readonly lease: Lease | undefined;
  /** The same for the server's RoleBinding. */
  readonly binding: RoleBinding | undefined;
  /** Of the rights that arming can need there. */
  readonly lacks: readonly Right[];
}

export interface Patience {
  /** By default each wait has a limit of its own. */
  readonly timeoutMs?: number | undefined;
  readonly signal?: AbortSignal | undefined;
  readonly onWait: (text: string) => void;
}

/** `look` gives the result, or the words for what it is waiting for. Throws BUSY when the time is up. */
async function waitFor<T extends object>(
  client: Client,
  { timeoutMs, signal, onWait }: Patience,
  defaultMs: number,
  look: (call: Call) => Promise<T | string>,
): Promise<T> {
  const { clock } = client;
  const waitMs = timeoutMs ?? defaultMs;
  const endMs = clock.monotonicMs() + waitMs;
  let said: string | undefined;
  for (;;) {
    const answer = await look({ signal });
    if (typeof answer !== 'string') return answer;
    const leftMs = endMs - clock.monotonicMs();
    if (leftMs <= 0)
      throw new LeaseError('BUSY', `timed out after ${formatWait(waitMs)}: ${answer}`);
    if (answer !== said) onWait(answer);
    said = answer;
    await clock.sleep(Math.min(POLL_MS, leftMs), signal);
    signal?.throwIfAborted();
  }
}

async function read(
  client: Client,
  name: string,
  call: Call,
): Promise<Pick<Survey, 'found' | 'isHidden'>> {
  const type = { ...client.namespaces().type, metadataOnly: false };
  const reading = client.resource<Namespace>(type, undefined).find(name, call);
  const answer = await reading.then((found) => ({ found }), unlessForbidden);
  return { found: answer?.found, isHidden: !answer };
}

/** None of its requests waits for another. */
async function look(client: Client, name: string, call: Call): Promise<Survey> {
  const all = Object.keys(RIGHTS) as Right[];
  const ask = (right: Right): Promise<boolean> => {
    const named = RIGHTS[right].resource === 'namespaces' ? { name } : {};
    return isAllowed(client, { ...RIGHTS[right], ...named, namespace: name }, undefined, call);
  };
  const [namespace, leader, lease, binding, answers] = await Promise.all([
    read(client, name, call),
    client.leases(name).find(LEADER_LEASE, call).catch(unlessForbidden),
    client.leases(name).find(NAMESPACE_LEASE, call).catch(unlessForbidden),
    findBinding(client, name, call).catch(unlessForbidden),
    Promise.all(all.map(ask)),
  ]);
  const lacks = all.filter((_, index) => !answers[index]);
  return { ...namespace, hasLeader: leader !== undefined, lease, binding, lacks };
}

/** One that is terminating is waited for. */
export async function survey(client: Client, name: string, patience: Patience): Promise<Survey> {
  const first = await look(client, name, { signal: patience.signal });
  if (!first.found?.metadata.deletionTimestamp) return first;
  if (client.dryRun) return { ...first, found: undefined };
  await waitFor(client, patience, TERMINATING_MS, async (call) => {
    const { found } = await read(client, name, call);
    if (!found?.metadata.deletionTimestamp) return {};
    const causes = (found.status?.conditions ?? []).filter(({ status }) => status === 'True');
    return [`namespace ${name} is terminating`, ...causes.map(({ message }) => message)].join('. ');
  });
  return survey(client, name, patience);
}

/** Under Capsule or Rancher, a controller gives the maker of a Namespace its rights there. */
export async function getsRightsLater(client: Client, { found, lacks }: Survey): Promise<boolean> {
  if (found || !lacks.includes('delete namespaces') || !lacks.includes('create leases'))
    return false;
  return isAllowed(client, { verb: 'create', resource: 'namespaces' });
}

/**
 * What is known of the server's RoleBinding, if that spares another read. Until the Namespace is
 * armed, a failed arming may delete the binding, so it must be read after the Lease is written.
 */
export function knownBinding({ found, binding }: Survey): Pick<Survey, 'binding'> | undefined {
  if (!found) return { binding: undefined };
  return isArmed(found.metadata) && binding ? { binding } : undefined;
}

/** `make` is tried for as long as the Namespace cannot be seen, since one of its name may be going. */
export function awaitRights(
  client: Client,
  name: string,
  patience: Patience,
  make: () => Promise<unknown>,
): Promise<Survey> {
  let isMade = false;
  return waitFor(client, patience, PREPARING_MS, async (call) => {
    isMade ||= await make().then(
      () => true,
      (error: unknown) => (isConflict(error) ? false : Promise.reject(error as Error)),
    );
    const now = await look(client, name, call);
    const isUsable = now.found && !now.found.metadata.deletionTimestamp;
    if (isUsable && (now.lacks.length === 0 || !wasArmed(now.found.metadata))) return now;
    const lacks = now.isHidden ? ['get it', ...now.lacks] : now.lacks;
    return `you have yet to get your rights in namespace ${name}: you may not ${lacks.join(', or ')}`;
  });
}

/** Until the default ServiceAccount is there, the API server refuses every pod. Any other answer ends the wait. */
export async function awaitPods(client: Client, name: string, patience: Patience): Promise<void> {
  const pods = new Client(client.transport, true).wholePods(name);
  const containers = [{ name: PRODUCT, image: PRODUCT }];
  const pod = { metadata: { name: `${PRODUCT}-probe` }, spec: { containers } };
  await waitFor(client, patience, PREPARING_MS, (call) =>
    pods
      .save(pod, { ...call, timeoutMs: PROBE_TIMEOUT_MS })
      .catch((error: unknown) =>
        hasStatus(error, 403) && error.message.includes('serviceaccount "default" not found')
          ? `namespace ${name} has no default ServiceAccount yet`
          : {},
      ),
  );
}

/** Refuses unless what was found, or a new Namespace, may be armed. Returns false if it is kept. */
export function checkArmable(
  { namespace: name, force, existing }: Terms,
  { found, isHidden, hasLeader, lacks }: Survey,
  install: Install | undefined,
  /** A member of a team gets its rights inside once the Namespace is there. */
  isPreview: boolean,
): boolean {
  const refuse = (why: string): Refusal => new Refusal(`namespace ${name} cannot be armed: ${why}`);
  const metadata = found?.metadata ?? { name };
  const why = whyProtected(metadata, install?.namespace === name || hasLeader);
  if (why) throw refuse(why);
  if (found && !existing && !force && !wasArmed(metadata))
    throw refuse(
      'it exists, and was never armed. With --existing, or the option "existing", it is deleted, with all that is in it, once its Lease expires',
    );
  if (isKeptNamespace(metadata) && !force) return false;
  const isNeeded: Record<Right, boolean> = {
    // This keeps the right to label a Namespace from becoming the right to delete it.
    'delete namespaces': true,
    'patch namespaces': true,
    'create leases': !found && !isPreview,
    'create rolebindings': install !== undefined && !isArmed(metadata),
  };
  const missing = [
    ...(isHidden ? ['get namespaces'] : []),
    ...lacks.filter((right) => isNeeded[right]),
  ];
  if (missing.length > 0) throw refuse(`you may not ${missing.join(', or ')}`);
  return true;
}
