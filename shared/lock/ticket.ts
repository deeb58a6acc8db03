import { hasStatus } from '../kube/errors.js';
import type { Call } from '../kube/http/transport.js';
import { isFinal } from '../kube/retry.js';
import { alterationOf } from '../lease/alteration.js';
import { durationMsOf } from '../lease/expiry.js';
import type { Lease } from '../lease/lease.js';
import { renewed, type LockSpec } from '../lease/transitions.js';
import type { Leases } from '../store/client.js';
import { alteredError } from '../store/intact.js';
import { KeepAlive } from '../store/keep-alive.js';
import { updateLease } from '../store/update.js';
import { arrivalOf, HEAD_OF_QUEUE, newTicket, spent, withArrival } from './rules/tickets.js';

const TIMEOUT_MS = 3000;

/** A waiter's place in the queue: a Lease that is renewed while it waits, and deleted afterwards. */
export class Ticket {
  readonly #blank: Lease;
  /** Our last copy. The blank one until a write has been answered. */
  #lease: Lease;
  #arrival: bigint | undefined;
  #mayExist = false;
  #keepAlive: KeepAlive | undefined;

  constructor(
    private readonly leases: Leases,
    lock: {
      readonly namespace: string;
      readonly name: string;
      readonly next?: boolean | undefined;
    },
    spec: LockSpec,
  ) {
    const { clock } = leases.client;
    this.#lease = this.#blank = newTicket(lock, clock.randomHex(10), spec, clock.wallMs());
    this.#arrival = lock.next ? HEAD_OF_QUEUE : undefined;
  }

  get hasJoined(): boolean {
    return this.#keepAlive !== undefined;
  }

  /** Undefined until the ticket exists, unless it goes to the head of the queue. */
  get arrival(): bigint | undefined {
    return this.#arrival;
  }

  /** Returns the cluster's reason if it refuses or spoils the ticket. The caller must then wait unordered. */
  async join(): Promise<string | undefined> {
    const { clock } = this.leases.client;
    const sentMs = clock.monotonicMs();
    try {
      this.#mayExist = true;
      // No signal: a write that is cut short may be applied with nobody to undo it.
      await this.#write({ timeoutMs: TIMEOUT_MS });
    } catch (error) {
      if (!hasStatus(error, 400, 403, 422) || !isFinal(error)) throw error;
      this.#mayExist = false;
      return error.message;
    }
    const how = alterationOf(this.#blank, this.#lease, 0);
    if (how) return this.leave().then(() => alteredError('lease', this.#lease, how).message);
    this.#keepAlive = new KeepAlive(clock, {
      sentMs,
      intervalMs: () => Math.min(durationMsOf(this.#blank), durationMsOf(this.#lease)) / 3,
      timeoutMs: TIMEOUT_MS,
      renew: (call) => this.#write(call),
    });
    return undefined;
  }

  /** A ticket that cannot be removed expires, so this never fails. */
  async leave(): Promise<void> {
    if (!this.#mayExist) return;
    this.#mayExist = false;
    this.#keepAlive?.stop();
    const { leases } = this;
    const call = { timeoutMs: TIMEOUT_MS };
    const remove = async (lease: Lease | undefined): Promise<void> => {
      if (!lease) return;
      await leases.delete(lease, call).catch(async (error: unknown) => {
        if (!hasStatus(error, 403)) throw error;
        // The usual role for an election may not delete.
        await leases.save(spent(lease, leases.client.clock.wallMs()), call);
      });
    };
    await updateLease(leases, this.#lease, remove, call).catch(() => undefined);
  }

  /** A ticket that was collected during an outage comes back with its old place. */
  #write(call: Call): Promise<void> {
    const write = async (current: Lease | undefined): Promise<void> => {
      this.#arrival ??= current?.metadata.uid ? arrivalOf(current) : undefined;
      const next = withArrival(current ?? this.#blank, this.#arrival);
      this.#lease = await this.leases.save(renewed(next, this.leases.client.clock.wallMs()), call);
      this.#arrival = arrivalOf(this.#lease);
    };
    return updateLease(this.leases, this.#lease, write, call);
  }
}
