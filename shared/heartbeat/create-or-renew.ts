// Creates a member's or a pod's Lease, or renews it if it exists.

import type { Client } from '../kube/client.js';
import { unlessForbidden } from '../kube/errors.js';
import type { Call } from '../kube/http/transport.js';
import type { KubeObject } from '../kube/objects.js';
import { decideHeartbeat, type HeartbeatSpec } from '../lease/heartbeat.js';
import type { Lease } from '../lease/lease.js';
import type { ObservedLease } from '../lease/state.js';
import { remainderMs } from '../lease/turn.js';
import { AGAIN, withLease } from '../store/update.js';
import { sleep } from '../time/clock.js';

export interface Renewal {
  readonly kind: 'announced';
  readonly lease: Lease;
  readonly created: boolean;
  /** Undefined for a member, and for a caller who may not read pods. */
  readonly pod: KubeObject | undefined;
}

export type Announcement = Renewal | { readonly kind: 'held'; readonly seen: ObservedLease };

export function createOrRenew(
  client: Client,
  spec: HeartbeatSpec,
  call: Call = {},
): Promise<Announcement> {
  const leases = client.leases(spec.namespace);
  const attempt = async (seen: ObservedLease | undefined): Promise<Announcement | typeof AGAIN> => {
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
      const lease = replaces && client.dryRun ? step.lease : await leases.save(step.lease, call);
      return { kind: 'announced', lease, created: !seen || replaces, pod };
    }
    const waitMs = remainderMs(step.seen, client.now(), spec.maxSkewMs);
    if (waitMs === undefined) return { kind: 'held', seen: step.seen };
    await sleep(waitMs, call.signal);
    return AGAIN;
  };
  return withLease(leases, spec.name, attempt, call);
}
