// A waiter's place in the queue: a ticket Lease, renewed while it waits and deleted afterwards.

import { randomBytes } from 'node:crypto';
import { hasStatus, isConflict } from '../kube/errors.js';
import { withAnnotation } from '../kube/objects.js';
import type { Resource } from '../kube/resource.js';
import { ARRIVAL_ANNOTATION } from '../lease/labels.js';
import type { Lease } from '../lease/lease.js';
import { arrivalOf, newTicket, spent, ticketTtlSeconds } from '../lease/tickets.js';
import { renewed, type LockSpec } from '../lease/transitions.js';
import { withLease } from '../store/update.js';
import { sleep } from '../time/clock.js';

const TIMEOUT_MS = 3000;

export class Ticket {
  readonly #id = randomBytes(5).toString('hex');
  readonly #waiting = new AbortController();
  #lease: Lease | undefined;
  #arrival: bigint | undefined;
  #renewals: Promise<void> | undefined;

  constructor(
    private readonly leases: Resource<Lease>,
    private readonly lock: { readonly namespace: string; readonly name: string },
    private readonly spec: LockSpec,
  ) {}

  /** Undefined until the ticket exists. */
  get arrival(): bigint | undefined {
    return this.#arrival;
  }

  /** Returns the cluster's reason if it refuses the ticket. The caller must then wait unordered. */
  async join(onRenewed: (previous: Lease, next: Lease) => void): Promise<string | undefined> {
    try {
      await this.#write();
    } catch (error) {
      if (hasStatus(error, 400, 403, 422)) return error.message;
    }
    this.#renewals = this.#keepRenewing(onRenewed);
    return undefined;
  }

  /** A ticket that cannot be removed expires, so this never fails. */
  async leave(): Promise<void> {
    if (!this.#renewals) return;
    this.#waiting.abort();
    try {
      await this.#renewals;
      if (this.#lease) return await this.#remove(this.#lease);
    } catch (error) {
      if (!isConflict(error)) return;
    }
    const { name } = this.#blank().metadata;
    await withLease(this.leases, name, async (seen) => seen && this.#remove(seen.lease), {
      timeoutMs: TIMEOUT_MS,
    }).catch(() => undefined);
  }

  /** The usual role for an election may not delete. Then the ticket is marked instead. */
  async #remove(lease: Lease): Promise<void> {
    const call = { timeoutMs: TIMEOUT_MS };
    try {
      await this.leases.delete(lease, call);
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
      await this.leases.save(spent(lease, this.leases.transport.clock.wallMs()), call);
    }
  }

  async #keepRenewing(onRenewed: (previous: Lease, next: Lease) => void): Promise<void> {
    const { signal } = this.#waiting;
    const everyMs = (ticketTtlSeconds(this.spec.ttlSeconds) * 1000) / 3;
    for (let failed = !this.#lease; ;) {
      await sleep(failed ? everyMs / 4 : everyMs, signal);
      if (signal.aborted) return;
      try {
        if (failed) this.#lease = await this.leases.find(this.#blank().metadata.name, this.#call());
        const previous = this.#lease;
        const next = await this.#write();
        if (previous) onRenewed(previous, next);
        failed = false;
      } catch {
        failed = true;
      }
    }
  }

  /** A ticket that was collected during an outage comes back with its old place. */
  async #write(): Promise<Lease> {
    const base = this.#lease ?? this.#blank();
    const arrival = this.#arrival ?? (this.#lease && arrivalOf(this.#lease));
    const next = withAnnotation(base, ARRIVAL_ANNOTATION, arrival?.toString());
    const wallMs = this.leases.transport.clock.wallMs();
    this.#lease = await this.leases.save(renewed(next, wallMs), this.#call());
    this.#arrival = arrivalOf(this.#lease);
    return this.#lease;
  }

  #call(): { timeoutMs: number; signal: AbortSignal } {
    return { timeoutMs: TIMEOUT_MS, signal: this.#waiting.signal };
  }

  #blank(): Lease {
    return newTicket(this.lock, this.#id, this.spec, this.leases.transport.clock.wallMs());
  }
}
