// A heartbeat from its start to its end. Every command, and the library, starts one here.

import type { Call } from '../kube/http/transport.js';
import type { KubeObject } from '../kube/objects.js';
import { isKind } from '../lease/kind.js';
import { REAP_LABEL } from '../lease/labels.js';
import { holderOf, type ObservedLease } from '../lease/state.js';
import { removeIfUnused } from '../lock/release.js';
import { givenUp } from '../lock/rules/hold.js';
import { Client } from '../store/client.js';
import { withLease } from '../store/update.js';
import { createOrRenew, type Renewal } from './create-or-renew.js';
import { HeartbeatLoop, type LoopOptions } from './loop.js';
import type { HeartbeatPlan } from './plan.js';
import { deletePod } from './pods.js';
import { isOnlyHeartbeat } from './rules/renewal.js';

export const CLEAN_UP = { timeoutMs: 5000 };

export interface StartOptions extends LoopOptions, Pick<Call, 'signal' | 'onWarning'> {}

/** What `remove` did. `released`: the Lease is still needed, or is not ours, so only its hold ended. */
export type RemovalOutcome = 'deleted' | 'released' | 'kept' | 'gone';

export class HeartbeatSession {
  /** The subject, once it is set to be deleted when the Lease expires. */
  armed: KubeObject | undefined;

  private constructor(
    private readonly client: Client,
    readonly plan: HeartbeatPlan,
    readonly first: Renewal,
    readonly loop: HeartbeatLoop,
  ) {}

  /** Writes the Lease, and arms its subject. It goes on renewing until `during` ends, or `stop`. */
  static async start(
    client: Client,
    plan: HeartbeatPlan,
    options: StartOptions,
  ): Promise<HeartbeatSession> {
    const { spec } = plan;
    const warnings: string[] = [];
    const call = { signal: options.signal, onWarning: (text: string) => warnings.push(text) };
    const first = await createOrRenew(client, spec, call);
    // Our webhook's warning asks for the consent that we are about to give.
    for (const text of warnings)
      if (!first.pod || !text.includes(REAP_LABEL)) options.onWarning?.(text);
    // One of the requests that arm it may go unanswered for longer than the ttl.
    const session = new HeartbeatSession(
      client,
      plan,
      first,
      new HeartbeatLoop(client, spec, first, options),
    );
    try {
      session.armed = await plan.arm?.(first, warnings);
      return session;
    } catch (error) {
      session.stop();
      throw error;
    }
  }

  stop(): void {
    this.loop.keepAlive.stop();
  }

  /** Renews while `work` runs. If the subject or the Lease is lost, its signal aborts, and this throws. */
  during<T>(work: (lost: AbortSignal) => Promise<T> | T, signal?: AbortSignal): Promise<T> {
    this.plan.watch(this.loop, this.first);
    return this.loop.keepAlive.during(work, signal);
  }

  /** Deletes the pod, or else the Lease with all that it owns. A hold ends as `release` ends it. */
  remove(): Promise<RemovalOutcome> {
    const { client, first } = this;
    if (first.pod) return deletePod(client, first.pod, CLEAN_UP);
    const ours = this.loop.lease;
    const { name, namespace, uid } = ours.metadata;
    const leases = client.leases(namespace);
    const attempt = async (seen: ObservedLease | undefined): Promise<RemovalOutcome> => {
      if (!seen || holderOf(seen.lease) !== holderOf(ours)) return 'gone';
      const { lease } = seen;
      // A later Lease of this name has another client's dependents.
      if (isKind(lease, 'owner') && lease.metadata.uid !== uid) return 'gone';
      if (isOnlyHeartbeat(lease)) return leases.delete(lease, CLEAN_UP).then(() => 'deleted');
      await leases.save(givenUp(lease, { how: 'released' }, client.clock.wallMs()), CLEAN_UP);
      return (await removeIfUnused(leases, name)) ? 'deleted' : 'released';
    };
    return withLease(leases, name, attempt, CLEAN_UP);
  }
}
