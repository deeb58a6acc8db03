// A heartbeat from its start to its end. Every command, and the library, starts one here.

import type { Call } from '../kube/http/transport.js';
import type { KubeObject } from '../kube/objects.js';
import { REAP_LABEL } from '../lease/labels.js';
import { Client } from '../store/client.js';
import { Refusal } from '../store/errors.js';
import { createOrRenew, type Renewal } from './create-or-renew.js';
import { recordDeletion } from './deletion-event.js';
import { deleteSubject, leave, type Departure } from './ending.js';
import { HeartbeatLoop, type LoopOptions } from './loop.js';
import type { HeartbeatPlan } from './plan.js';

export interface StartOptions extends LoopOptions, Pick<Call, 'signal' | 'onWarning'> {}

export class HeartbeatSession {
  /** The subject, once it is set to be deleted when the Lease expires. */
  armed: KubeObject | undefined;

  private constructor(
    private readonly client: Client,
    readonly plan: HeartbeatPlan,
    readonly first: Renewal,
    readonly loop: HeartbeatLoop,
  ) {}

  /** Writes the Lease, and arms its subject. It goes on renewing until `during` or `end` ends it. */
  static async start(
    client: Client,
    plan: HeartbeatPlan,
    options: StartOptions,
  ): Promise<HeartbeatSession> {
    const { spec } = plan;
    const warnings: string[] = [];
    const call = { signal: options.signal, onWarning: (text: string) => warnings.push(text) };
    const first = await (plan.write?.(call) ?? createOrRenew(client, spec, call));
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
      await session.end().catch(() => undefined);
      throw error;
    }
  }

  /** Renews while `work` runs. If the subject or the Lease is lost, its signal aborts, and this throws. */
  during<T>(work: (lost: AbortSignal) => Promise<T> | T, signal?: AbortSignal): Promise<T> {
    this.plan.watch(this.loop, this.first);
    return this.loop.keepAlive.during(work, signal);
  }

  /** Stops renewing, and takes the client off the Lease. With `remove`, the last one out deletes. */
  async end(remove = false): Promise<{ readonly departure: Departure; readonly notes: string[] }> {
    const departure = await this.#depart(remove);
    const command = 'heartbeat --rm';
    const { client, loop, first } = this;
    const notes =
      departure === 'deleted'
        ? await recordDeletion(
            client,
            loop.lease,
            command,
            first.namespace && { ...first.namespace, apiVersion: 'v1', kind: 'Namespace' },
          )
        : [];
    return { departure, notes };
  }

  async #depart(remove: boolean): Promise<Departure> {
    const { client, plan, loop } = this;
    loop.keepAlive.stop();
    if (!plan.spec.clientId || client.dryRun) return 'left';
    await loop.keepAlive.stopped;
    const writer = { ...plan.spec, wasCutOff: loop.wasCutOff };
    const leaveLease = async (removesLease: boolean): Promise<Departure> => {
      const { departure, lease } = await leave(client, loop.lease, writer, removesLease);
      loop.lease = lease;
      return departure;
    };
    const removes = remove && !loop.keepAlive.lost.aborted;
    const subject = removes && plan.removable?.(this.first);
    if (!subject) return leaveLease(removes);
    let left: Departure | undefined;
    const departure = await deleteSubject(subject, async () => {
      left = await leaveLease(false);
      return left !== 'left' || loop.wasReplaced;
    });
    if (departure !== 'shared' || left === 'shared') return departure;
    throw new Refusal(
      'its Lease has just been deleted, so another heartbeat may be running unseen',
    );
  }
}
