// A heartbeat's first write.

import type { Call } from '../kube/http/transport.js';
import type { KubeObject } from '../kube/objects.js';
import { unlessForbidden } from '../kube/retry.js';
import { durationMsOf } from '../lease/expiry.js';
import { CLIENTS_ANNOTATION, DEFAULT_TTL_SECONDS } from '../lease/labels.js';
import { blankLease, type Lease } from '../lease/lease.js';
import { holderOf, type ObservedLease } from '../lease/state.js';
import { acquire } from '../lock/acquire.js';
import { slotsOf } from '../lock/rules/slots.js';
import { Client } from '../store/client.js';
import { checkAllowed, LeaseError, Refusal } from '../store/errors.js';
import { alteredError, checkIntact } from '../store/intact.js';
import { AGAIN, withLease } from '../store/update.js';
import { hasListedClient } from './rules/clients.js';
import { actionOf, decideHeartbeat, marked, ttlFor, type HeartbeatSpec } from './rules/renewal.js';

/** Longer than a webhook that hangs can delay a creation. */
const MIN_WRITE_MS = 3000;

export interface Renewal {
  readonly lease: Lease;
  /** When the write was sent, on the monotonic clock. */
  readonly sentMs: number;
  readonly created?: boolean;
  /** Undefined unless it is a pod's Lease, and the caller may read the pod. */
  readonly pod?: KubeObject | undefined;
  /** For a Namespace's Lease: that Namespace. */
  readonly namespace?: KubeObject;
}

/** A heartbeat that goes on keeps pace with any ttl. A single write counts on all of its own. */
function minTtlFor({ clientId }: HeartbeatSpec): number {
  return clientId ? 0 : Infinity;
}

/**
 * Takes the Lease as `acquire` does, or renews the hold that `holder` has in `seen`. It does not wait.
 * If that hold has ended since, it throws LOST: a new one must not inherit its number of slots.
 */
export function contend(
  client: Client,
  spec: HeartbeatSpec,
  holder: string,
  seen: ObservedLease | undefined,
  { signal, keepsTtl }: Call & { readonly keepsTtl?: boolean },
): Promise<Renewal> {
  const { namespace, name, force, maxSkewMs } = spec;
  const own = seen && holderOf(seen.lease) === holder ? seen : undefined;
  const ttlSeconds = ttlFor(spec, own, client.now());
  const request = {
    ...{ namespace, name, force, maxSkewMs, asMember: true, reentrant: true },
    renewsOnly: own !== undefined,
    spec: {
      holder,
      ttlSeconds: ttlSeconds ?? DEFAULT_TTL_SECONDS,
      ttlIsDefault: keepsTtl && !ttlSeconds,
    },
    slots: own && (slotsOf(own.lease) || 1),
    mark: (lease: Lease) => marked(spec, lease, seen?.lease, client.now()),
  };
  return acquire(client, request, { waitMs: 0, signal, minTtlSeconds: minTtlFor(spec) });
}

/** Without the list of clients, one that is to remove the Lease would take itself for the last one out. */
function checkListed({ remove, clientId }: HeartbeatSpec, stored: Lease): void {
  if (remove && clientId && !hasListedClient(stored))
    throw alteredError('lease', stored, `without our ${CLIENTS_ANNOTATION}`);
}

function unlessLost(error: unknown): undefined {
  if (!(error instanceof LeaseError) || error.code !== 'LOST') throw error;
}

/** Creates the Lease, or renews it. Throws a LeaseError if another holds it. */
export function createOrRenew(
  client: Client,
  spec: HeartbeatSpec,
  call: Call = {},
): Promise<Renewal> {
  const { namespace, name } = spec;
  const leases = client.leases(namespace);
  const attempt = async (seen: ObservedLease | undefined): Promise<Renewal | typeof AGAIN> => {
    if (seen && spec.owns) checkAllowed(seen.lease, 'adopt', spec.force);
    checkAllowed(seen?.lease ?? blankLease(namespace, name), actionOf(spec), spec.force);
    // Read after the Lease, so that a Lease with another owner is an earlier pod's, not a later's.
    const pod = spec.forPod
      ? await client.pods(namespace).get(name, call).catch(unlessForbidden)
      : undefined;
    let decision = decideHeartbeat(spec, seen, pod?.metadata, client.now());
    const replaces = decision.kind === 'other-pod';
    if (decision.kind === 'other-pod') {
      await leases.delete(decision.seen.lease, call);
      decision = decideHeartbeat(spec, undefined, pod?.metadata, client.now());
    }
    if (decision.kind === 'contend') {
      const held = await contend(client, spec, decision.holder, seen, call).catch(unlessLost);
      if (!held) return AGAIN;
      checkListed(spec, held.lease);
      return { ...held, created: !seen };
    }
    if (decision.kind !== 'write') {
      throw new Refusal(
        `lease ${namespace}/${name} exists, and is not this ${spec.forPod ? 'pod' : 'Namespace'}'s: it is somebody's lock, or has another owner`,
      );
    }
    const sentMs = client.clock.monotonicMs();
    // If the reply is lost, the Lease must not expire while we wait for it.
    const limitMs = Math.max(durationMsOf(decision.lease) / 2, MIN_WRITE_MS);
    const write = limitMs < client.transport.timeoutMs ? { timeoutMs: limitMs, ...call } : call;
    const lease =
      replaces && client.dryRun ? decision.lease : await leases.save(decision.lease, write);
    const created = !seen || replaces;
    try {
      checkIntact(decision.lease, lease, minTtlFor(spec));
      checkListed(spec, lease);
    } catch (error) {
      // Left to expire early, it could get its pod reaped.
      if (created) await leases.delete(lease, call).catch(() => undefined);
      throw error;
    }
    return { lease, sentMs, created, pod };
  };
  return withLease(leases, name, attempt, call);
}
