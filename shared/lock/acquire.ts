// Waits for a lock's turn, and then has it taken. Waiting gives order; take.ts gives exclusion.

import type { Call } from '../kube/http/transport.js';
import { RESYNC_MS, Wait, type WaitOptions } from '../kube/wait.js';
import { blankLease, type Lease } from '../lease/lease.js';
import { remainderMs } from '../lease/state.js';
import type { Client, Leases } from '../store/client.js';
import { LeaseError } from '../store/errors.js';
import { confirmServerTime } from '../store/server-time.js';
import { describeWaiting, holderFields } from '../store/wording.js';
import { formatWait } from '../text/duration.js';
import { LockCache } from './cache.js';
import { FreezeCache } from './freeze.js';
import { MAX_WAITERS, QueueCache } from './queue.js';
import {
  checkMayUse,
  checkNotEnclosed,
  hasSucceeded,
  hostSlotOf,
  mismatchWith,
  namedHolderOf,
  type LockRequest,
} from './request.js';
import { decideTurn, type Contender, type Waiting } from './rules/turn.js';
import type { HeldLock } from './session.js';
import { Taker, type Taken, type TakeOptions } from './take.js';
import { Ticket } from './ticket.js';
import { throughTurnstile } from './turnstile.js';

export interface AcquireOptions extends WaitOptions, TakeOptions {
  /** Wait in arrival order. True by default. */
  readonly queue?: boolean;
  readonly onWait?: ((waiting: Waiting) => void) | undefined;
  /** The caller wanted to wait in arrival order, and cannot. */
  readonly onUnordered?: ((why: string) => void) | undefined;
  /** The caller has frozen a lock, and may not see whether its keys are held. */
  readonly onKeysHidden?: (() => void) | undefined;
}

/** Another holder, or an earlier waiter, was seen in the way for as long as we could wait. */
export class Contended extends LeaseError {}

/** The request's `once` value has already succeeded. */
const DONE = { done: true } as const;

/** A number is how long to sleep before the next look. */
type Outcome = Taken | typeof DONE | number;

class Acquirer {
  readonly #leases: Leases;
  readonly #wait: Wait;
  readonly #cache: LockCache;
  readonly #queue: QueueCache;
  readonly #ticket: Ticket;
  readonly #freeze: FreezeCache;
  readonly #taker: Taker;
  #waiting: Waiting | undefined;
  #hasCounted = false;
  #isOrdered: boolean;
  #attempts = 0;

  constructor(
    private readonly client: Client,
    private readonly request: LockRequest,
    private readonly options: AcquireOptions,
  ) {
    this.#leases = client.leases(request.namespace);
    this.#wait = new Wait(client, options);
    this.#cache = new LockCache(
      this.#leases,
      request.name,
      this.#wait.handlers,
      request.slots ?? 1,
    );
    this.#queue = new QueueCache(this.#leases, request, this.#cache, this.#wait);
    const side = { ...request, holder: namedHolderOf(request) };
    this.#freeze = new FreezeCache(this.#leases, side, this.#wait.handlers);
    this.#taker = new Taker(client, request, options, this.#cache, this.#freeze);
    this.#ticket = new Ticket(this.#leases, request, request.spec);
    this.#isOrdered = (options.queue ?? true) && !client.dryRun;
  }

  async run(): Promise<HeldLock | undefined> {
    const { waitMs, signal } = this.options;
    try {
      const taken = await this.#wait.until((fresh, call) => this.#reconcile(fresh, call));
      signal?.throwIfAborted();
      if (taken && 'done' in taken) return this.#giveUp();
      if (taken && this.#freeze.areKeysHidden) this.options.onKeysHidden?.();
      // The holder's work starts first.
      if (taken)
        return { ...taken, leftQueue: this.client.clock.sleep(0).then(() => this.#ticket.leave()) };
      const why = describeWaiting(this.request.name, this.#waiting, this.client.now());
      throw new (this.#waiting ? Contended : LeaseError)(
        'BUSY',
        waitMs > 0 ? `timed out after ${formatWait(waitMs)}: ${why}` : why,
        holderFields(this.#waiting?.blocker?.lease),
      );
    } catch (error) {
      await this.#giveUp();
      throw error;
    }
  }

  async #giveUp(): Promise<undefined> {
    await Promise.allSettled([this.#ticket.leave(), this.#taker.withdraw()]);
  }

  async #reconcile(fresh: boolean, call: Call): Promise<Outcome> {
    if (!this.#queue.isFarBack) return this.#look(fresh, call);
    const markerMs = fresh ? undefined : this.#queue.markerMs();
    return markerMs ?? this.#inTurn(() => this.#look(true, call));
  }

  #inTurn(action: () => Promise<Outcome>): Promise<Outcome> {
    return throughTurnstile(this.#leases, this.request.name, this.#wait.signal, action);
  }

  async #look(fresh: boolean, call: Call): Promise<Outcome> {
    const { client, request } = this;
    if (fresh || this.#queue.isStale)
      await Promise.all([
        this.#queue.refresh(this.#ticket.arrival, call),
        this.#freeze.refresh(call),
      ]);
    await this.#freeze.recognise(this.#own(), call);
    const freezes = await this.#freeze.tickets(call);
    await confirmServerTime(client, [...this.#queue.all(), ...this.#freeze.holds()], call);
    const slots = this.#cache.slots();
    const leases = slots.map(({ lease }) => lease);
    const own = this.#own();
    for (const lease of new Set([own, ...leases])) checkMayUse(lease, request);
    // The write that takes the lock is conditional on this same version, so no success is missed.
    if (hasSucceeded(request, own)) return DONE;
    const inView = this.#isOrdered || client.dryRun ? this.#queue.all() : slots;
    const turn = decideTurn({ ...this.#me(), freezes }, inView, this.#ticket.arrival, client.now());
    if (turn.kind === 'mismatch') throw mismatchWith(turn.rival.lease, request);
    if (turn.kind !== 'wait') return (await this.#taker.take(turn, call)) ?? this.#backOff(call);
    // A write of ours that got no reply may be what the other side of a freeze waits for.
    if (this.#freeze.holds().length > 0) await this.#taker.withdraw();
    return this.#stand(turn, call);
  }

  /** Joins the queue, if it may wait at all. */
  async #stand(turn: Waiting, call: Call): Promise<Outcome> {
    const { client, options, request } = this;
    this.#waiting = turn;
    this.#attempts = 0;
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
    checkNotEnclosed(request, [...this.#cache.slots(), ...this.#freeze.holds()], client.now());
    if (this.#isOrdered && !this.#ticket.hasJoined) return this.#inTurn(() => this.#join(call));
    await this.#report(turn, call);
    if (!this.#queue.watch(turn.ahead)) return Math.max(1, this.#queue.markerMs() ?? 0);
    this.#freeze.watch(this.#wait.signal);
    // An expiry may need the API server's time, which a waiter without a ticket does not keep.
    return Math.min(turn.forMs, RESYNC_MS);
  }

  async #join(call: Call): Promise<Outcome> {
    const refusal = this.#cache.mayList ? await this.#ticket.join() : 'you may not list Leases';
    if (refusal !== undefined) this.options.onUnordered?.(refusal);
    this.#isOrdered = refusal === undefined;
    // A waiter who joined since our last read came before us.
    return this.#look(true, call);
  }

  /** A long queue is counted once, on joining it. Throws if it is full. */
  async #report(turn: Waiting, call: Call): Promise<void> {
    if (this.#hasCounted && this.#queue.isSample) return;
    const isWanted = this.options.onWait ?? (await this.#queue.mayBeFull(call));
    const length = isWanted ? await this.#queue.length(turn.ahead, call) : turn.ahead.length;
    if (!this.#hasCounted && length >= MAX_WAITERS) {
      const why = `lock ${this.request.name} already has ${MAX_WAITERS} waiters, and can have no more`;
      throw new Contended('BUSY', why, holderFields(turn.blocker?.lease));
    }
    this.#hasCounted = true;
    this.options.onWait?.({ ...turn, place: turn.place && length + 1 });
  }

  #own(): Lease {
    const { namespace, name } = this.request;
    return this.#cache.get(name)?.lease ?? blankLease(namespace, name);
  }

  #me(): Contender {
    const { name, spec, slots = 1, maxSkewMs, next } = this.request;
    return {
      name,
      holder: spec.holder,
      slots,
      reentrant: this.#taker.isReentrant,
      maxSkewMs,
      exclusive: next,
      host: hostSlotOf(this.request, this.#cache.slots()),
      opposed: this.#freeze.holds(),
    };
  }

  /** Two callers that keep getting in each other's way must fall out of step. */
  async #backOff({ signal }: Call): Promise<0> {
    const { clock } = this.client;
    if (this.#attempts++ > 0) await clock.sleep(clock.backoffMs(this.#attempts, 5, 500), signal);
    return 0;
  }
}

/**
 * Throws a LeaseError if the lock stays busy, and the signal's reason if it aborts. It takes nothing,
 * and gives undefined, if the request's `once` value has succeeded.
 */
export function acquire(
  client: Client,
  request: LockRequest & { readonly once?: undefined },
  options: AcquireOptions,
): Promise<HeldLock>;
export function acquire(
  client: Client,
  request: LockRequest,
  options: AcquireOptions,
): Promise<HeldLock | undefined>;
export function acquire(
  client: Client,
  request: LockRequest,
  options: AcquireOptions,
): Promise<HeldLock | undefined> {
  return new Acquirer(client, request, options).run();
}
