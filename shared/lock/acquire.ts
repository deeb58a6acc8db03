// Takes a lock. Exclusion rests on one thing: the write is conditional on the very version of the
// Lease that was judged free or expired. It says nothing of what the holder does after its time
// is up; `LockSession` keeps that deadline.

import { isConflict, isUnknownOutcome } from '../kube/errors.js';
import type { Call } from '../kube/http/transport.js';
import { withAnnotation, withLabels } from '../kube/objects.js';
import { byName } from '../kube/resource.js';
import { RESYNC_MS, Wait, type WaitOptions } from '../kube/wait.js';
import { SLOTS_ANNOTATION } from '../lease/labels.js';
import { blankLease, type Lease } from '../lease/lease.js';
import { remainderMs, statusOf } from '../lease/state.js';
import { isSameAcquisition, storedTtlSeconds } from '../lease/transitions.js';
import type { Client, LeaseInformer, Leases } from '../store/client.js';
import { LeaseError, Refusal } from '../store/errors.js';
import { checkIntact } from '../store/intact.js';
import { confirmServerTime } from '../store/server-time.js';
import { describeWaiting, holderFields } from '../store/wording.js';
import { formatSeconds, formatWait } from '../text/duration.js';
import { childController } from '../time/signals.js';
import { LockCache } from './cache.js';
import { enclosingHoldOf } from './enclosing.js';
import { releaseLock } from './release.js';
import {
  checkMayUse,
  checkNotEnclosed,
  hasSucceeded,
  hostSlotOf,
  mismatchWith,
  stepIn,
  type LockRequest,
} from './request.js';
import { claimed, renewedByStep, type Step } from './rules/hold.js';
import { withoutSuccess } from './rules/once.js';
import { everHadSlots, slotName, slotsOf } from './rules/slots.js';
import { queueOf } from './rules/tickets.js';
import { decideTurn, rivalsOf, type Contender, type Turn, type Waiting } from './rules/turn.js';
import type { HeldLock } from './session.js';
import { Ticket } from './ticket.js';

/** While waiting, a write that gets no answer is given up after this long, and made again. */
const WRITE_TIMEOUT_MS = 5000;
const MAX_SLOW_WRITES = 3;
/**
 * Waiters with no more than this many ahead of them watch the lock and the queue. Each of the others
 * watches one ticket, so that a hand-over costs the same however many wait.
 */
const FRONT = 3;

export interface AcquireOptions extends WaitOptions {
  /** Wait in arrival order. True by default. */
  readonly queue?: boolean;
  /** A write that took longer than this is made again, so that the holder starts with time left. */
  readonly freshMs?: number | undefined;
  /** The holder will keep renewing, so it can go by a ttl that the cluster has cut to this. */
  readonly minTtlSeconds?: number | undefined;
  readonly onWait?: ((waiting: Waiting) => void) | undefined;
  /** The caller wanted to wait in arrival order, and cannot. */
  readonly onUnordered?: ((why: string) => void) | undefined;
}

/** Writes take so long that the holder would have no time to renew. */
export class TooSlow extends Refusal {}

/** Another holder, or an earlier waiter, was seen in the way for as long as we could wait. */
export class Contended extends LeaseError {}

type Taken = Omit<HeldLock, 'leftQueue'>;
/** The request's `once` value has already succeeded. */
const DONE = { done: true } as const;

/** The cluster may have stored a shorter one. */
function ttlWithin(lease: Lease, { ttlSeconds }: { readonly ttlSeconds: number }): number {
  return Math.min(ttlSeconds, storedTtlSeconds(lease) ?? Infinity);
}

class Acquirer {
  readonly #leases: Leases;
  readonly #wait: Wait;
  readonly #cache: LockCache;
  readonly #ticket: Ticket;
  /** Our writes that were, or may have been, applied. */
  readonly #written: { lease: Lease; readonly step: Step | undefined }[] = [];
  #waiting: Waiting | undefined;
  #stepId: string | undefined;
  /** While we are far back: the ticket whose end brings us to the front. */
  #marker: { readonly informer: LeaseInformer; readonly watch: AbortController } | undefined;
  #isOrdered: boolean;
  /** We found no Lease to take. Other slots may have outlived it, however often we then write it. */
  #wasMissing = false;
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

  async run(): Promise<HeldLock | undefined> {
    const { waitMs, signal } = this.options;
    try {
      const taken = await this.#wait.until((fresh, call) => this.#reconcile(fresh, call));
      signal?.throwIfAborted();
      if (taken && 'done' in taken) return this.#giveUp();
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
    await Promise.allSettled([this.#ticket.leave(), this.#withdraw()]);
  }

  async #reconcile(fresh: boolean, call: Call): Promise<Taken | typeof DONE | number> {
    const { client, request } = this;
    if (this.#marker) {
      const [ticket] = queueOf(this.#marker.informer.values(), client.now());
      if (ticket && !fresh) return statusOf(ticket, client.now()).remainingMs;
      this.#marker.watch.abort();
    }
    if (fresh || this.#marker) await this.#cache.refresh(call, this.request.slots);
    this.#marker = undefined;
    await confirmServerTime(client, this.#cache.all(), call);
    const slots = this.#cache.slots();
    const leases = slots.map(({ lease }) => lease);
    const own = this.#cache.get(request.name)?.lease ?? blankLease(request.namespace, request.name);
    for (const lease of new Set([own, ...leases])) checkMayUse(lease, request);
    // The write that takes the lock is conditional on this same version, so no success is missed.
    if (hasSucceeded(request, own)) return DONE;
    const inView = this.#isOrdered || client.dryRun ? this.#cache.all() : slots;
    const turn = decideTurn(this.#me(), inView, this.#ticket.arrival, client.now());
    if (turn.kind === 'mismatch') throw mismatchWith(turn.rival.lease, request);
    if (turn.kind !== 'wait') return (await this.#write(turn, call)) ?? 0;
    return this.#stand(turn, call);
  }

  /** Joins the queue, if it may wait at all. Returns how long to sleep. */
  async #stand(turn: Waiting, call: Call): Promise<number> {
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
    checkNotEnclosed(request, this.#cache.slots(), client.now());
    if (this.#isOrdered && !this.#ticket.hasJoined) {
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
    const { name, spec, slots = 1, maxSkewMs, next } = this.request;
    const hasWritten = this.#written.some(({ lease, step }) => {
      const seen = this.#cache.get(lease.metadata.name);
      return !step && seen && isSameAcquisition(seen.lease, lease);
    });
    const reentrant = this.request.reentrant || hasWritten;
    const host = hostSlotOf(this.request, this.#cache.slots());
    return { name, holder: spec.holder, slots, reentrant, maxSkewMs, exclusive: next, host };
  }

  /** The one write that begins a hold, renews it for its holder, or lists a step in it. */
  async #write(
    { slot, host }: Extract<Turn, { slot: number }>,
    call: Call,
  ): Promise<Taken | undefined> {
    const { request } = this;
    const { clock, dryRun } = this.client;
    const current = this.#cache.get(slotName(request.name, slot))?.lease;
    if (!current) this.#wasMissing = true;
    const step = host && stepIn(host, request, (this.#stepId ??= clock.randomHex(12)));
    const next = this.#nextVersion(host ?? current, slot, step);
    const reentered = step !== undefined || this.#wasOursBefore(current, next);
    // A hold that an earlier command took is not ours to give back.
    const toUndo = dryRun || (reentered && !step) ? [] : this.#written;
    const sentMs = clock.monotonicMs();
    let lease: Lease;
    try {
      // No signal: a write that is cut short may be applied with nobody to undo it.
      lease = await this.#leases.save(next, {
        timeoutMs: this.options.waitMs > 0 ? WRITE_TIMEOUT_MS : undefined,
      });
    } catch (error) {
      if (isUnknownOutcome(error)) toUndo.push({ lease: next, step });
      if (!isConflict(error)) throw error;
      // A Lease that is in the way without our label is not in the list.
      if (slot > 0 && !current) await this.#cache.addSlot(next.metadata.name, call);
      return this.#backOff(call);
    }
    toUndo.push({ lease, step });
    checkIntact(next, lease, this.options.minTtlSeconds);
    if (await this.#hasRival(lease, call)) {
      // The annotation tells later callers to look at the other slots too.
      for (const ours of toUndo)
        ours.lease = withAnnotation(ours.lease, SLOTS_ANNOTATION, `${slotsOf(ours.lease)}`);
      await this.#withdraw();
      return this.#backOff(call);
    }
    const token = this.#tokenOf(lease, host);
    const ttlSeconds = ttlWithin(lease, step ?? request.spec);
    return this.#ifFresh({ request, lease, slot, token, sentMs, reentered, step, ttlSeconds });
  }

  #wasOursBefore(current: Lease | undefined, next: Lease): boolean {
    return current !== undefined && isSameAcquisition(current, next) && this.#written.length === 0;
  }

  #nextVersion(current: Lease | undefined, slot: number, step: Step | undefined): Lease {
    const { request } = this;
    const wallMs = this.client.clock.wallMs();
    const hold =
      step && current
        ? renewedByStep(current, step, wallMs)
        : claimed(current, request, slot, this.#me().reentrant, wallMs);
    const begun = request.again ? withoutSuccess(hold, request.once) : hold;
    return withLabels(begun, request.labels ?? {});
  }

  /** A step keeps the token of the command that it runs under, which a higher one would fence out. */
  #tokenOf(lease: Lease, host: Lease | undefined): string {
    const enclosing = host && enclosingHoldOf(host, this.request.enclosing);
    return enclosing?.token ?? lease.metadata.resourceVersion ?? '';
  }

  #ifFresh(taken: Taken): Taken | undefined {
    const { name, spec } = this.request;
    const tookMs = this.client.clock.monotonicMs() - taken.sentMs;
    if (tookMs <= (this.options.freshMs ?? Infinity)) return taken;
    if (++this.#slowWrites < MAX_SLOW_WRITES) return undefined;
    throw new TooSlow(
      `the API server is too slow to keep lock ${name} with a ttl of ${formatSeconds(spec.ttlSeconds)}: a write took ${formatSeconds(tookMs / 1000)}`,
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
  async #hasRival(lease: Lease, call: Call): Promise<boolean> {
    const mayHaveSlots = this.#wasMissing || everHadSlots(lease) || this.#cache.slots().length > 1;
    if (!mayHaveSlots) return false;
    const slots = slotsOf(lease);
    await this.#cache.refreshAll(call, true);
    return rivalsOf({ ...this.request, slots }, this.#cache.slots(), this.client.now()).length > 0;
  }

  /** Gives back what we took and will not use. What cannot be given back expires. */
  async #withdraw(): Promise<void> {
    await Promise.allSettled(
      this.#written.splice(0).map(({ lease, step }) => releaseLock(this.#leases, lease, { step })),
    );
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
