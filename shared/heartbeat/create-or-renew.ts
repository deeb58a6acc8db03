import type { Call } from '../kube/http/transport.js';
import type { KubeObject } from '../kube/objects.js';
import { unlessForbidden } from '../kube/retry.js';
import { durationMsOf } from '../lease/expiry.js';
import { decideHeartbeat, type HeartbeatSpec } from './rules/renewal.js';
import type { Lease } from '../lease/lease.js';
import { isOwning } from './rules/stamp.js';
import { holderOf, type ObservedLease } from '../lease/state.js';
import { remainderMs } from '../lock/rules/turn.js';
import type { Client } from '../store/client.js';
import { LeaseError, Refusal } from '../store/errors.js';
import { checkMayChange } from '../store/guards.js';
import { AGAIN, withLease } from '../store/update.js';
import { describeHolding, holderFields } from '../store/wording.js';
import { checkMayOwn } from './owner.js';

/** Longer than a webhook that hangs can delay a creation. */
const MIN_WRITE_MS = 3000;

export interface Renewal {
  readonly lease: Lease;
  /** When the write was sent, on the monotonic clock. */
  readonly sentMs: number;
  readonly created: boolean;
  /** Undefined for a member, and for a caller who may not read pods. */
  readonly pod: KubeObject | undefined;
}

/** Creates a member's or a pod's Lease, or renews it. Throws a LeaseError if another holds it. */
export function createOrRenew(
  client: Client,
  spec: HeartbeatSpec,
  call: Call = {},
): Promise<Renewal> {
  const leases = client.leases(spec.namespace);
  const attempt = async (seen: ObservedLease | undefined): Promise<Renewal | typeof AGAIN> => {
    if (seen) checkMayChange(seen.lease, spec.force);
    if (seen && spec.owns) checkMayOwn(seen.lease);
    // Read after the Lease, so that a Lease with another owner is an earlier pod's, not a later's.
    const pod = spec.forPod
      ? await client.pods(spec.namespace).get(spec.name, call).catch(unlessForbidden)
      : undefined;
    let step = decideHeartbeat(spec, seen, pod?.metadata, client.now());
    const replaces = step.kind === 'other-pod';
    if (step.kind === 'other-pod') {
      await leases.delete(step.seen.lease, call);
      step = decideHeartbeat(spec, undefined, pod?.metadata, client.now());
    }
    if (step.kind === 'write') {
      const sentMs = client.clock.monotonicMs();
      // If the reply is lost, the Lease must not expire while we wait for it.
      const limitMs = Math.max(durationMsOf(step.lease) / 2, MIN_WRITE_MS);
      const write = limitMs < client.transport.timeoutMs ? { timeoutMs: limitMs, ...call } : call;
      const lease = replaces && client.dryRun ? step.lease : await leases.save(step.lease, write);
      return { lease, sentMs, created: !seen || replaces, pod };
    }
    if (step.kind === 'unrelated') {
      throw new Refusal(
        `lease ${spec.namespace}/${spec.name} exists, and is not this pod's: it is somebody's lock, or has another owner`,
      );
    }
    if (step.kind === 'owning') {
      throw new Refusal(
        `lease ${spec.namespace}/${spec.name} owns objects, so it cannot change its holder`,
      );
    }
    const waitMs = remainderMs(step.seen, client.now(), spec.maxSkewMs);
    if (waitMs === undefined) {
      throw new LeaseError(
        'BUSY',
        `lease ${spec.name} is ${describeHolding(step.seen, client.now())}`,
        holderFields(step.seen.lease),
      );
    }
    await client.clock.sleep(waitMs, call.signal);
    return AGAIN;
  };
  return withLease(leases, spec.name, attempt, call);
}

/** Deletes a member's Lease if it is still that member's. Returns whether it did. */
export function deleteOwnLease(client: Client, ours: Lease, call: Call): Promise<boolean> {
  const leases = client.leases(ours.metadata.namespace);
  const attempt = async (seen: ObservedLease | undefined): Promise<boolean> => {
    if (!seen || holderOf(seen.lease) !== holderOf(ours)) return false;
    // A later Lease of this name has another client's dependents.
    if (isOwning(seen.lease) && seen.lease.metadata.uid !== ours.metadata.uid) return false;
    await leases.delete(seen.lease, call);
    return true;
  };
  return withLease(leases, ours.metadata.name, attempt, call);
}
