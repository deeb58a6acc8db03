// Takes a lock. Exclusion rests on one thing: the write is conditional on the very version of the
// Lease that was judged free or expired. It says nothing of what the holder does after its time
// is up; `LockSession` keeps that deadline.

import type { Client } from '../kube/client.js';
import { ConfigError, hasStatus, isConflict, isUnknownOutcome } from '../kube/errors.js';
import { withAnnotation } from '../kube/objects.js';
import type { Resource } from '../kube/resource.js';
import { Refusal } from '../lease/errors.js';
import { checkIsLock, checkMayChange } from '../lease/guards.js';
import { SLOTS_ANNOTATION } from '../lease/labels.js';
import type { Lease } from '../lease/lease.js';
import { asSlot, everHadSlots, slotName, slotsOf } from '../lease/slots.js';
import { holderOf } from '../lease/state.js';
import { isTicket } from '../lease/tickets.js';
import { isSameAcquisition, released, taken, type LockSpec } from '../lease/transitions.js';
import {
  decideTurn,
  remainderMs,
  rivalsOf,
  type Acquirer,
  type Turn,
  type Waiting,
} from '../lease/turn.js';
import { confirmServerTime } from '../store/server-time.js';
import { after, backoffMs, childController, sleep } from '../time/clock.js';
import { LockView } from './cache.js';
import { releaseLock } from './release.js';
import { Ticket } from './ticket.js';

/** Once a wait has begun, a stalled request is given up after this long, and made again. */
const ATTEMPT_MS = 5000;
const MAX_BACKOFF_MS = 2000;
const MAX_SLOW_WRITES = 3;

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

export interface AcquireOptions {
  /** 0 tries once. Infinity waits for ever. */
  readonly waitMs: number;
  /** Wait in arrival order. True by default. */
  readonly queue?: boolean;
  /** A write that took longer than this is made again, so that the holder starts with time left. */
  readonly freshMs?: number | undefined;
  readonly signal?: AbortSignal | undefined;
  readonly onWait?: ((waiting: Waiting) => void) | undefined;
  /** The caller wanted to wait in arrival order, and cannot. */
  readonly onUnordered?: ((why: string) => void) | undefined;
  /** A fault that the wait rides out. A fault in the first reading is thrown. */
  readonly onError?: ((error: unknown) => void) | undefined;
}

export interface HeldLock {
  readonly lease: Lease;
  readonly slot: number;
  /** The resourceVersion of the write that acquired the lock. */
  readonly token: string;
  /** When that write was sent, on the monotonic clock. */
  readonly sentMs: number;
  /** The holder had the lock already, from an earlier call, and this one only renewed it. */
  readonly reentered: boolean;
  /** Deletes the waiter's ticket. The holder must call it, but may start its work first. */
  readonly leaveQueue: () => Promise<void>;
}

export type Acquisition =
  | { readonly kind: 'acquired'; readonly held: HeldLock }
  /** `waiting` is undefined if the time ran out while the API server could not be reached. */
  | { readonly kind: 'busy'; readonly waiting: Waiting | undefined }
  | { readonly kind: 'aborted' };

/** Writes take so long that the holder would have no time to renew. */
export class TooSlow extends Refusal {}

type Won = Omit<HeldLock, 'leaveQueue'>;

/** Trying again cannot help. */
function isFinal(error: unknown): boolean {
  return error instanceof Refusal || hasStatus(error, 400, 403, 404, 422);
}

class Contest {
  readonly #leases: Resource<Lease>;
  readonly #view: LockView;
  readonly #ticket: Ticket;
  /** Our writes that were, or may have been, applied. */
  #claims: Lease[] = [];
  #waiting: Waiting | undefined;
  #slowWrites = 0;
  #watching = false;
  #left: Promise<void> | undefined;
  #ordered: boolean;

  constructor(
    private readonly client: Client,
    private readonly request: LockRequest,
    private readonly options: AcquireOptions,
  ) {
    this.#leases = client.leases(request.namespace);
    this.#view = new LockView(this.#leases, request.name, request.slots ?? 1, (error) =>
      options.onError?.(error),
    );
    this.#ticket = new Ticket(this.#leases, request, request.spec);
    this.#ordered = options.queue ?? true;
  }

  async run(): Promise<Acquisition> {
    let won: Won | undefined;
    try {
      won = await this.#contend();
    } catch (error) {
      if (!this.options.signal?.aborted) throw error;
    } finally {
      if (!won) await Promise.all([this.#leave(), this.#withdraw()]);
    }
    if (won) return { kind: 'acquired', held: { ...won, leaveQueue: this.#leave } };
    if (this.options.signal?.aborted) return { kind: 'aborted' };
    return { kind: 'busy', waiting: this.#waiting };
  }

  async #contend(): Promise<Won | undefined> {
    const { waitMs, signal, onError } = this.options;
    const endMs = this.#nowMs() + waitMs;
    if (!(await this.#readFirst())) return undefined;
    for (let failures = 0, stale = false; !signal?.aborted;) {
      try {
        if (stale) await this.#view.refresh({ signal, timeoutMs: ATTEMPT_MS });
        await confirmServerTime(this.client.transport, this.#view.all(), {
          signal,
          timeoutMs: ATTEMPT_MS,
        });
        const turn = this.#decide();
        stale = turn.kind === 'take';
        if (turn.kind === 'take') {
          const won = await this.#take(turn.slot);
          if (won) return won;
          if (waitMs > 0 && this.#nowMs() >= endMs) return undefined;
          if (failures++ > 0) await sleep(backoffMs(failures, 5, 500), signal);
        } else if (waitMs === 0) {
          if (!(await this.#waitOutRemainder(turn))) return undefined;
          stale = true;
        } else {
          if (this.#nowMs() >= endMs) return undefined;
          await this.#wait(turn, endMs);
          failures = 0;
        }
      } catch (error) {
        const oneShotFailed = waitMs === 0 && (!isUnknownOutcome(error) || failures >= 2);
        const neverLoggedIn =
          !this.#watching && (error instanceof ConfigError || hasStatus(error, 401));
        if (signal?.aborted || isFinal(error) || oneShotFailed || neverLoggedIn) throw error;
        onError?.(error);
        if (waitMs > 0 && this.#nowMs() >= endMs) return undefined;
        stale = true;
        await sleep(backoffMs(failures++, 100, MAX_BACKOFF_MS), signal);
      }
    }
    return undefined;
  }

  #nowMs(): number {
    return this.client.transport.clock.monotonicMs();
  }

  /** False if the wait ran out first. A short one still leaves time for an answer. */
  async #readFirst(): Promise<boolean> {
    const { waitMs, signal } = this.options;
    const limit = childController(signal);
    const cancel = after(waitMs > 0 ? Math.max(waitMs, ATTEMPT_MS) : Infinity, () => limit.abort());
    try {
      await this.#view.refresh({ signal: limit.signal });
      return true;
    } catch (error) {
      if (limit.signal.aborted) return false;
      throw error;
    } finally {
      cancel();
      limit.abort();
    }
  }

  #contender(): Acquirer {
    const { name, spec, slots = 1, reentrant = false, maxSkewMs } = this.request;
    const claimed = this.#claims.some((backing) => {
      const seen = this.#view.get(backing.metadata.name);
      return seen && isSameAcquisition(seen.lease, backing);
    });
    return { name, holder: spec.holder, slots, reentrant: reentrant || claimed, maxSkewMs };
  }

  #decide(): Exclude<Turn, { kind: 'mismatch' }> {
    for (const name of this.#view.slotNames) {
      const lease = this.#view.get(name)?.lease;
      if (!lease) continue;
      checkIsLock(lease);
      checkMayChange(lease, this.request.force);
    }
    const leases = this.#view.all().filter(({ lease }) => this.#ordered || !isTicket(lease));
    const me = this.#contender();
    const turn = decideTurn(me, leases, this.#ticket.arrival, this.client.now());
    if (turn.kind === 'wait') this.#waiting = turn;
    if (turn.kind !== 'mismatch') return turn;
    throw new Refusal(
      `lock ${me.name} is in use with ${slotsOf(turn.rival.lease)} slot(s), not ${me.slots}: every caller must ask for the same number`,
    );
  }

  async #take(slot: number): Promise<Won | undefined> {
    const { name, spec, slots = 1 } = this.request;
    const { freshMs = Infinity, waitMs } = this.options;
    const current = this.#view.get(slotName(name, slot))?.lease;
    const { wallMs } = this.client.now();
    const base = asSlot(current, this.request, slot, slots);
    // An expired Lease that has our name by chance was somebody else's.
    const isNamesake = holderOf(base) === spec.holder && !this.#contender().reentrant;
    const backing = taken(isNamesake ? released(base, wallMs) : base, spec, wallMs);
    // A tenure that an earlier command began is not ours to give back.
    const isOurs = !current || !isSameAcquisition(current, backing) || this.#claims.length > 0;
    const sentMs = this.#nowMs();
    let lease: Lease;
    try {
      // No signal: a write that is cut short may be applied with nobody to release it.
      lease = await this.#leases.save(backing, { timeoutMs: waitMs > 0 ? ATTEMPT_MS : undefined });
    } catch (error) {
      if (isOurs && isUnknownOutcome(error)) this.#claims.push(backing);
      if (!isConflict(error)) throw error;
      // A Lease that is in the way without our label is not in the list.
      if (slot > 0) await this.#view.read(backing.metadata.name, { timeoutMs: ATTEMPT_MS });
      return undefined;
    }
    if (isOurs && !this.client.dryRun) this.#claims.push(lease);
    if ((!current || everHadSlots(lease)) && (await this.#hasRival(slot))) {
      // The annotation tells later callers to look at the other slots too.
      this.#claims = this.#claims.map((backing) =>
        withAnnotation(backing, SLOTS_ANNOTATION, String(slots)),
      );
      await this.#withdraw();
      return undefined;
    }
    if (this.options.signal?.aborted) return undefined;
    const tookMs = this.#nowMs() - sentMs;
    if (tookMs <= freshMs)
      return {
        lease,
        slot,
        token: lease.metadata.resourceVersion ?? '',
        sentMs,
        reentered: !isOurs,
      };
    if (++this.#slowWrites < MAX_SLOW_WRITES) return undefined;
    throw new TooSlow(
      `the API server is too slow to keep lock ${name} with a ttl of ${spec.ttlSeconds}s: a write took ${Math.round(tookMs)} ms`,
    );
  }

  /**
   * Callers with different numbers of slots may write different Leases at the same moment. Each
   * looks again after its write, so at least one of them sees the other.
   */
  async #hasRival(slot: number): Promise<boolean> {
    const others = await this.#view.otherSlots(slot, { timeoutMs: ATTEMPT_MS });
    return rivalsOf(this.#contender(), others, this.client.now()).length > 0;
  }

  /** False if a caller that won't wait should give up. */
  async #waitOutRemainder({ blocker, ahead }: Waiting): Promise<boolean> {
    if (!blocker || ahead > 0) return false;
    const waitMs = remainderMs(blocker, this.client.now(), this.request.maxSkewMs);
    if (waitMs !== undefined) await sleep(waitMs, this.options.signal);
    return waitMs !== undefined;
  }

  async #wait(turn: Waiting, endMs: number): Promise<void> {
    if (!this.#watching) return this.#startWaiting();
    // Those further back sleep through a hand-over, so that it costs the same however many wait.
    if (turn.ahead <= 1 || !this.#ordered) this.#view.followLock();
    this.options.onWait?.(turn);
    await this.#view.notifier.wait(
      Math.min(turn.forMs, ATTEMPT_MS, endMs - this.#nowMs()),
      this.options.signal,
    );
  }

  async #startWaiting(): Promise<void> {
    const view = this.#view;
    this.#watching = true;
    const checkWatch = (previous: Lease, next: Lease): void => {
      const seen = view.get(next.metadata.name)?.lease.metadata.resourceVersion;
      const isCurrent = [previous, next].some(({ metadata }) => metadata.resourceVersion === seen);
      if (!isCurrent) view.watchSatellites(true);
    };
    if (this.#ordered && !this.client.dryRun) {
      const refusal = view.mayList
        ? await this.#ticket.join(checkWatch)
        : 'you may not list Leases';
      if (refusal !== undefined) this.options.onUnordered?.(refusal);
      this.#ordered = refusal === undefined;
    } else this.#ordered = false;
    if (!view.mayList) return;
    try {
      // A waiter who joined since our last reading came before us.
      await view.listSatellites({ signal: this.options.signal, timeoutMs: ATTEMPT_MS });
    } finally {
      view.watchSatellites(this.#ordered);
    }
  }

  readonly #leave = (): Promise<void> => {
    this.#view.close();
    return (this.#left ??= this.#ticket.leave());
  };

  /** Gives back what we took and will not use. What cannot be given back expires. */
  async #withdraw(): Promise<void> {
    const claims = this.#claims;
    this.#claims = [];
    const call = { timeoutMs: ATTEMPT_MS };
    await Promise.allSettled(claims.map((backing) => releaseLock(this.#leases, backing, call)));
  }
}

export function acquire(
  client: Client,
  request: LockRequest,
  options: AcquireOptions,
): Promise<Acquisition> {
  return new Contest(client, request, options).run();
}
