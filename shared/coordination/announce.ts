// Creates a member's or a pod's Lease, or renews it if it exists.

import { sleep } from '../clock.js';
import type { Client } from '../kube/client.js';
import { unlessForbidden } from '../kube/errors.js';
import type { Call } from '../kube/transport.js';
import type { KubeObject, Lease } from '../lease/objects.js';
import { decidePresence, type Presence } from '../lease/presence.js';
import type { SeenLease } from '../lease/state.js';
import { remainderMs } from '../lease/turn.js';
import { AGAIN, withLease } from './reading.js';

export interface Announced {
  readonly kind: 'announced';
  readonly lease: Lease;
  readonly created: boolean;
  /** Undefined for a member, and for a caller who may not read pods. */
  readonly pod: KubeObject | undefined;
}

export type Announcement = Announced | { readonly kind: 'held'; readonly seen: SeenLease };

export function announce(client: Client, want: Presence, call: Call = {}): Promise<Announcement> {
  const leases = client.leases(want.namespace);
  const attempt = async (seen: SeenLease | undefined): Promise<Announcement | typeof AGAIN> => {
    // Read after the Lease, so that a Lease with another owner is an earlier pod's, not a later's.
    const pod = want.forPod
      ? await client.pods(want.namespace).get(want.name, call).catch(unlessForbidden)
      : undefined;
    let step = decidePresence(want, seen, pod?.metadata, client.now());
    const replaces = step.kind === 'other-pod';
    if (step.kind === 'other-pod') {
      await leases.delete(step.seen.lease, call);
      step = decidePresence(want, undefined, pod?.metadata, client.now());
    }
    if (step.kind === 'write') {
      const lease = replaces && client.dryRun ? step.lease : await leases.save(step.lease, call);
      return { kind: 'announced', lease, created: !seen || replaces, pod };
    }
    const waitMs = remainderMs(step.seen, client.now(), want.maxSkewMs);
    if (waitMs === undefined) return { kind: 'held', seen: step.seen };
    await sleep(waitMs, call.signal);
    return AGAIN;
  };
  return withLease(leases, want.name, attempt, call);
}
