// Takes a lock. Exclusion rests on one thing: the write is conditional on the very version of the
// Lease that was judged free or expired. It says nothing of what the holder does after its time
// is up; `LockSession` keeps that deadline.

import { hasStatus, isConflict, isUnknownOutcome } from '../kube/errors.js';
import type { Call } from '../kube/http/transport.js';
import { withAnnotations, withLabels } from '../kube/objects.js';
import type { Lease } from '../lease/lease.js';
import { isFree, msUntilAvailable } from '../lease/state.js';
import { isSameAcquisition, storedTtlSeconds } from '../lease/transitions.js';
import type { Client, Leases } from '../store/client.js';
import { Refusal } from '../store/errors.js';
import { checkIntact } from '../store/intact.js';
import { hash64 } from '../text/digest.js';
import { formatSeconds } from '../text/duration.js';
import { LockCache } from './cache.js';
import { enclosingHoldOf } from './enclosing.js';
import { FreezeCache } from './freeze.js';
import { releaseLock } from './release.js';
import { stepIn, type LockRequest } from './request.js';
import { claimed, expired, renewedByStep, type Step } from './rules/hold.js';
import { withoutSuccess } from './rules/once.js';
import { everHadSlots, notingSlots, slotName, slotsOf } from './rules/slots.js';
import { rivalsOf, type Turn } from './rules/turn.js';
import type { HeldLock } from './session.js';

/** While waiting, a write that gets no answer is given up after this long, and made again. */
const WRITE_TIMEOUT_MS = 5000;
const MAX_SLOW_WRITES = 3;
/** To try another slot costs far less than to read them all again. */
const MAX_WRITES_PER_READ = 6;
const CONFLICT = Symbol('conflict');

export interface TakeOptions {
  readonly waitMs: number;
  /** A write that took longer than this is made again, so that the holder starts with time left. */
  readonly freshMs?: number | undefined;
  /** The holder will keep renewing, so it can go by a ttl that the cluster has cut to this. */
  readonly minTtlSeconds?: number | undefined;
}

/** Writes take so long that the holder would have no time to renew. */
export class TooSlow extends Refusal {}

/** A slot, and the version of its Lease that was judged. */
interface Judged {
  readonly slot: number;
  readonly current: Lease | undefined;
}

export type Taken = Omit<HeldLock, 'leftQueue'>;

/** The cluster may have stored a shorter one. */
function ttlWithin(lease: Lease, { ttlSeconds }: { readonly ttlSeconds: number }): number {
  return Math.min(ttlSeconds, storedTtlSeconds(lease) ?? Infinity);
}

/** For `.catch`: false if the Lease has changed, or has gone, since it was judged. */
function unlessChanged(error: unknown): false {
  if (isConflict(error) || hasStatus(error, 404)) return false;
  throw error;
}

/** The writes of one caller, however many it takes to get the lock. */
export class Taker {
  readonly #leases: Leases;
  /** Our writes that were, or may have been, applied. */
  readonly #written: { lease: Lease; readonly step: Step | undefined }[] = [];
  #stepId: string | undefined;
  /** There may be other slots that our Lease does not speak of: it was missing or had expired, or we met a rival. */
  #isUnsure = false;
  #conflicts = 0;
  #slowWrites = 0;

  constructor(
    private readonly client: Client,
    private readonly request: LockRequest,
    private readonly options: TakeOptions,
    private readonly cache: LockCache,
    private readonly freeze: FreezeCache,
  ) {
    this.#leases = client.leases(request.namespace);
  }

  /** Whether a Lease in the holder's name is ours already. */
  get isReentrant(): boolean {
    const hasWritten = this.#written.some(({ lease, step }) => {
      const seen = this.cache.get(lease.metadata.name);
      return !step && seen && isSameAcquisition(seen.lease, lease);
    });
    return this.request.reentrant || hasWritten;
  }

  /** Undefined if the caller must look again. */
  async take(turn: Extract<Turn, { slot: number }>, call: Call): Promise<Taken | undefined> {
    const { client, request } = this;
    const host = turn.kind === 'join' ? turn.host : undefined;
    // Before anything is awaited, since a watch may then put another's hold into the cache.
    const slots = [turn.slot, ...((turn.kind === 'take' && turn.spare) || [])].map((slot) => ({
      slot,
      current: this.cache.get(slotName(request.name, slot))?.lease,
    }));
    if (!client.dryRun && !(await this.#endOpposed(call))) return undefined;
    // Otherwise the conflict may be with a hold in our own name, which only a read can tell.
    const maxWrites = request.reentrant || this.#written.length > 0 ? 1 : MAX_WRITES_PER_READ;
    for (let writes = 0; writes < maxWrites && slots.length > 0; writes++) {
      const [judged] = slots.splice(this.#pick(slots.length), 1);
      const taken = judged && (await this.#write(judged, host, call));
      if (taken !== CONFLICT) return taken;
      this.#conflicts++;
    }
    return undefined;
  }

  /** The lowest slot at first. Callers that met there then go separate ways, by their names. */
  #pick(count: number): number {
    if (this.#conflicts === 0) return 0;
    return Number(
      (hash64(`${this.#conflicts} ${this.request.spec.holder}`) >> 16n) % BigInt(count),
    );
  }

  /** The one write that begins a hold, renews it for its holder, or lists a step in it. */
  async #write(
    { slot, current }: Judged,
    host: Lease | undefined,
    call: Call,
  ): Promise<Taken | typeof CONFLICT | undefined> {
    const { request } = this;
    const { clock, dryRun } = this.client;
    const step = host && stepIn(host, request, (this.#stepId ??= clock.randomHex(12)));
    const next = this.#nextVersion(host ?? current, slot, step);
    const reentered = step !== undefined || this.#wasOursBefore(current, next);
    if (!current || !(isFree(current) || isSameAcquisition(current, next))) this.#isUnsure = true;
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
      if (slot > 0 && !current) this.cache.expectSlot(next.metadata.name);
      return CONFLICT;
    }
    toUndo.push({ lease, step });
    checkIntact(next, lease, this.options.minTtlSeconds);
    if (await this.#mustYield(lease, call)) return this.withdraw();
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
        : claimed(current, { ...request, ...this.freeze.origin }, slot, this.isReentrant, wallMs);
    const begun = request.again ? withoutSuccess(hold, request.once) : hold;
    return withAnnotations(withLabels(begun, request.labels ?? {}), request.annotations ?? {});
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

  /** It is our turn, so each has expired. False if one has changed since it was judged. */
  async #endOpposed(call: Call): Promise<boolean> {
    const { client, freeze, request } = this;
    for (const seen of freeze.holds()) {
      if (msUntilAvailable(seen, client.now(), request.maxSkewMs) > 0) return false;
      if (!(await freeze.end(seen, call).then(() => true, unlessChanged))) return false;
    }
    return true;
  }

  /** Looks again after the write, at the Leases that it was not conditional on. */
  async #mustYield(lease: Lease, call: Call): Promise<boolean> {
    // The Lease may have come into the cache after it was last looked at.
    await this.freeze.recognise(lease, call);
    const [hasRival] = await Promise.all([
      this.#hasRival(lease, call),
      this.freeze.refreshHolds(call),
    ]);
    return hasRival || (!this.client.dryRun && this.freeze.holds().length > 0);
  }

  /**
   * Callers with different numbers of slots may write different Leases at the same moment. Each
   * looks again after its write, so at least one of them sees the other.
   */
  async #hasRival(lease: Lease, call: Call): Promise<boolean> {
    const mayHaveSlots = this.#isUnsure || everHadSlots(lease) || this.cache.slots().length > 1;
    if (!mayHaveSlots) return false;
    const slots = slotsOf(lease);
    // The replies show how things stood when we asked. A slow one must not make a rival look expired.
    const asked = this.client.now();
    await this.cache.refreshAll(call, true);
    const hasRival = rivalsOf({ ...this.request, slots }, this.cache.slots(), asked).length > 0;
    this.#isUnsure = hasRival;
    return hasRival || (slots > 1 && !(await this.#markFirstSlot(call)));
  }

  /**
   * A caller with one slot looks again only if slot 0 says that there are others, so it must say so
   * before one of those is used. False if it has changed since it was found free or expired.
   */
  async #markFirstSlot(call: Call): Promise<boolean> {
    const first = this.cache.get(this.request.name)?.lease;
    if (!first || everHadSlots(first)) return true;
    const free = isFree(first) ? first : expired(first, this.client.now().wallMs);
    return this.#leases.save(notingSlots(free), call).then(() => true, unlessChanged);
  }

  /** Gives back what we took and will not use. What cannot be given back expires. */
  async withdraw(): Promise<undefined> {
    const notesSlots = this.#isUnsure;
    await Promise.allSettled(
      this.#written
        .splice(0)
        .map(({ lease, step }) => releaseLock(this.#leases, lease, { step, notesSlots })),
    );
  }
}
