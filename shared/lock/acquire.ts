// Takes a lock. Exclusion rests on one thing: the write is conditional on the very version of the
// Lease that was judged free or expired. It says nothing of what the holder does after its time
// is up; `LockSession` keeps that deadline.

import { isConflict, isUnknownOutcome } from '../kube/errors.js';
import type { Call } from '../kube/http/transport.js';
import { withAnnotation } from '../kube/objects.js';
import { byName } from '../kube/resource.js';
import { RESYNC_MS, Wait, type WaitOptions } from '../kube/wait.js';
import { SLOTS_ANNOTATION } from '../lease/labels.js';
import type { Lease } from '../lease/lease.js';
import { asSlot, everHadSlots, slotName, slotsOf } from '../lease/slots.js';
import { holderOf, statusOf } from '../lease/state.js';
import { queueOf } from '../lease/tickets.js';
import { isSameAcquisition, released, taken, type LockSpec } from '../lease/transitions.js';
import {
  decideTurn,
  remainderMs,
  rivalsOf,
  type Contender,
  type Turn,
  type Waiting,
} from '../lease/turn.js';
import type { Client, LeaseInformer, Leases } from '../store/client.js';
import { LeaseError, Refusal } from '../store/errors.js';
import { checkIsLock, checkMayChange } from '../store/guards.js';
import { confirmServerTime } from '../store/server-time.js';
import { describeWaiting } from '../store/wording.js';
import { formatWait } from '../text/duration.js';
import { childController } from '../time/signals.js';
import { LockCache } from './cache.js';
import { releaseLock, type HeldLock } from './session.js';
import { Ticket } from './ticket.js';

/** While waiting, a write that gets no answer is given up after this long, and made again. */
const WRITE_TIMEOUT_MS = 5000;
const MAX_SLOW_WRITES = 3;
/**
 * Waiters with no more than this many ahead of them watch the lock and the queue. Each of the others
 * watches one ticket, so that a hand-over costs the same however many wait.
 */
const FRONT = 3;

export interface LockRequest {
  readonly namespace: string;
  readonly name: string;
  readonly spec: LockSpec;
  readonly slots?: number | undefined;
  /** The holder was named on purpose, so a Lease in that name is already ours. */
  readonly reentrant?: boolean | undefined;
  readonly force?: boolean | undefined;
  readonly maxSkewMs?: number | undefined;
}

export interface AcquireOptions extends WaitOptions {
  /** Wait in arrival order. True by default. */
  readonly queue?: boolean;
  /** A write that took longer than this is made again, so that the holder starts with time left. */
  readonly freshMs?: number | undefined;
  readonly onWait?: ((waiting: Waiting) => void) | undefined;
  /** The caller wanted to wait in arrival order, and cannot. */
  readonly onUnordered?: ((why: string) => void) | undefined;
}

/** Writes take so long that the holder would have no time to renew. */
export class TooSlow extends Refusal {}

type Taken = Omit<HeldLock, 'leftQueue'>;

class Acquirer {
  readonly #leases: Leases;
  readonly #wait: Wait;
  readonly #cache: LockCache;
  readonly #ticket: Ticket;
  /** Our writes that were, or may have been, applied. */
  #written: Lease[] = [];
  #waiting: Waiting | undefined;
  /** While we are far back: the ticket whose end brings us to the front. */
  #marker: { readonly informer: LeaseInformer; readonly watch: AbortController } | undefined;
  #isOrdered: boolean;
  #attempts = 0;
  #slowWrites = 0;

  constructor(
    private readonly client: Client,
    private readonly request: LockRequest,
    private readonly options: AcquireOptions,
  ) {
    this.#leases = client.leases(request.namespace);
    this.#wait = new Wait(client, options);
    this.#cache = new LockCache(this.#leases, request.name, this.#wait.handlers);
    this.#ticket = new Ticket(this.#leases, request, request.spec);
    this.#isOrdered = (options.queue ?? true) && !client.dryRun;
  }

  async run(): Promise<HeldLock> {
    const { waitMs, signal } = this.options;
    try {
      const taken = await this.#wait.until((fresh, call) => this.#look(fresh, call));
      signal?.throwIfAborted();
      // The holder's work starts first.
      if (taken)
        return { ...taken, leftQueue: this.client.clock.sleep(0).then(() => this.#ticket.leave()) };
      const why = describeWaiting(this.request.name, this.#waiting, this.client.now());
      throw new LeaseError(
        'BUSY',
        waitMs > 0 ? `timed out after ${formatWait(waitMs)}: ${why}` : why,
      );
    } catch (error) {
      await Promise.all([this.#ticket.leave(), this.#withdraw()]);
      throw error;
    }
  }

  async #look(fresh: boolean, call: Call): Promise<Taken | number> {
    const { client, options } = this;
    if (this.#marker) {
      const [ticket] = queueOf(this.#marker.informer.values(), client.now());
      if (ticket && !fresh) return statusOf(ticket, client.now()).remainingMs;
      this.#marker.watch.abort();
    }
    if (fresh || this.#marker) await this.#cache.refresh(call, this.request.slots);
    this.#marker = undefined;
    await confirmServerTime(client, this.#cache.all(), call);
    const turn = this.#decide();
    if (turn.kind === 'take') return (await this.#take(turn.slot, call)) ?? 0;
    [this.#waiting, this.#attempts] = [turn, 0];
    if (options.waitMs === 0) {
      const { blocker, ahead } = turn;
      const waitMs =
        ahead.length > 0
          ? undefined
          : blocker && remainderMs(blocker, client.now(), this.request.maxSkewMs);
      return waitMs === undefined
        ? Infinity
        : client.clock.sleep(waitMs, call.signal).then(() => 0);
    }
    if (this.#isOrdered && this.#ticket.arrival === undefined) {
      const refusal = this.#cache.mayList ? await this.#ticket.join() : 'you may not list Leases';
      if (refusal !== undefined) options.onUnordered?.(refusal);
      this.#isOrdered = refusal === undefined;
      // A waiter who joined since our last read came before us.
      return 0;
    }
    options.onWait?.(turn);
    return this.#watch(turn);
  }

  /** Returns how long to sleep. */
  #watch({ ahead, forMs }: Waiting): number {
    const marker = ahead.length > FRONT ? ahead.at(-FRONT) : undefined;
    if (!marker) {
      this.#cache.watch(this.#wait.signal);
      // An expiry may need the API server's time, which a waiter without a ticket does not keep.
      return Math.min(forMs, RESYNC_MS);
    }
    const selection = byName(marker.lease.metadata.name);
    const informer = this.#leases.informer({
      ...this.#wait.handlers,
      ...selection,
      resyncMs: 2 * RESYNC_MS,
    });
    this.#marker = { informer, watch: childController(this.#wait.signal) };
    void informer.put(marker.lease).run(this.#marker.watch.signal);
    return Math.max(1, statusOf(marker, this.client.now()).remainingMs);
  }

  #me(): Contender {
    const { name, spec, slots = 1, maxSkewMs } = this.request;
    const hasWritten = this.#written.some((ours) => {
      const seen = this.#cache.get(ours.metadata.name);
      return seen && isSameAcquisition(seen.lease, ours);
    });
    const reentrant = this.request.reentrant || hasWritten;
    return { name, holder: spec.holder, slots, reentrant, maxSkewMs };
  }

  #decide(): Exclude<Turn, { kind: 'mismatch' }> {
    const slots = this.#cache.slots();
    for (const { lease } of slots) {
      checkIsLock(lease);
      checkMayChange(lease, this.request.force);
    }
    const me = this.#me();
    const leases = this.#isOrdered || this.client.dryRun ? this.#cache.all() : slots;
    const turn = decideTurn(me, leases, this.#ticket.arrival, this.client.now());
    if (turn.kind !== 'mismatch') return turn;
    throw new Refusal(
      `lock ${me.name} is in use with ${slotsOf(turn.rival.lease)} slot(s), not ${me.slots}: every caller must ask for the same number`,
    );
  }

  async #take(slot: number, call: Call): Promise<Taken | undefined> {
    const { clock } = this.client;
    const { name, spec, slots = 1 } = this.request;
    const { freshMs = Infinity, waitMs } = this.options;
    const current = this.#cache.get(slotName(name, slot))?.lease;
    const base = asSlot(current, this.request, slot, slots);
    // The holder name equals ours, but we did not ask for re-entry: two scripts can share user@host.
    // Write a new acquisition.
    const isNamesake = holderOf(base) === spec.holder && !this.#me().reentrant;
    const next = taken(isNamesake ? released(base, clock.wallMs()) : base, spec, clock.wallMs());
    // An acquisition that an earlier command made is not ours to give back.
    const reentered =
      Boolean(current && isSameAcquisition(current, next)) && this.#written.length === 0;
    const sentMs = clock.monotonicMs();
    let lease: Lease;
    try {
      // No signal: a write that is cut short may be applied with nobody to release it.
      lease = await this.#leases.save(next, {
        timeoutMs: waitMs > 0 ? WRITE_TIMEOUT_MS : undefined,
      });
    } catch (error) {
      if (!reentered && isUnknownOutcome(error)) this.#written.push(next);
      if (!isConflict(error)) throw error;
      // A Lease that is in the way without our label is not in the list.
      if (slot > 0 && !current) await this.#cache.addSlot(next.metadata.name, call);
      return this.#backOff(call);
    }
    if (!reentered && !this.client.dryRun) this.#written.push(lease);
    if ((!current || everHadSlots(lease)) && (await this.#hasRival(call))) {
      // The annotation tells later callers to look at the other slots too.
      this.#written = this.#written.map((ours) =>
        withAnnotation(ours, SLOTS_ANNOTATION, `${slots}`),
      );
      await this.#withdraw();
      return this.#backOff(call);
    }
    const tookMs = clock.monotonicMs() - sentMs;
    const token = lease.metadata.resourceVersion ?? '';
    if (tookMs <= freshMs) return { lease, slot, token, sentMs, reentered };
    if (++this.#slowWrites < MAX_SLOW_WRITES) return undefined;
    throw new TooSlow(
      `the API server is too slow to keep lock ${name} with a ttl of ${spec.ttlSeconds}s: a write took ${Math.round(tookMs)} ms`,
    );
  }

  /** Two callers that keep getting in each other's way must fall out of step. */
  async #backOff({ signal }: Call): Promise<undefined> {
    const { clock } = this.client;
    if (this.#attempts++ > 0) await clock.sleep(clock.backoffMs(this.#attempts, 5, 500), signal);
    return undefined;
  }

  /**
   * Callers with different numbers of slots may write different Leases at the same moment. Each
   * looks again after its write, so at least one of them sees the other.
   */
  async #hasRival(call: Call): Promise<boolean> {
    await this.#cache.refreshAll(call, true);
    return rivalsOf(this.#me(), this.#cache.slots(), this.client.now()).length > 0;
  }

  /** Gives back what we took and will not use. What cannot be given back expires. */
  async #withdraw(): Promise<void> {
    await Promise.allSettled(
      this.#written.splice(0).map((ours) => releaseLock(this.#leases, ours)),
    );
  }
}

/** Throws a LeaseError if the lock stays busy, and the signal's reason if it aborts. */
export function acquire(
  client: Client,
  request: LockRequest,
  options: AcquireOptions,
): Promise<HeldLock> {
  return new Acquirer(client, request, options).run();
}
