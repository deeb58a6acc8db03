// No two work under one lock, and tokens grow: "What run promises", in docs/guarantees.md.
//
// CMD works under a `run`. Whoever else is told that it has a lock may count on it until its ttl
// runs out, or until a command in the same holder's name gives it up or shortens it. A freeze also
// excludes each key of its lock, unless the two are asked for in one holder's name.

import { holderOf, labelOf, ttlMsOf } from '../objects.js';
import type { Process } from '../process.js';
import type { World } from '../world.js';
import { atLeast, type Change, type Checker } from './checker.js';

/** The verbs that act for whoever has the same holder's name. */
const HOLDERS_VERBS = ['acquire', 'renew', 'release', 'create', 'heartbeat'];

/** One holder's time in one Lease. */
interface Tenure {
  key: string;
  holder: string;
  /** The lock that its taker named, which is not the Lease's name in a later slot. */
  lock: string;
  /** Its holder may ask for another number when it acquires again. */
  slots: number;
  /** `break --now`, a forced delete or an edit by hand came after it began. */
  isDefeated: boolean;
  writes: Write[];
  /** What came next in its Lease, for the report. */
  end?: string;
}

interface Write {
  tenure: Tenure;
  slots: number;
  lease;
  revision: number;
  /** Until when its sender may count on it. */
  untilMs: number;
}

interface Hold {
  process: Process;
  tenure: Tenure;
  slots: number;
  /** It may work under a hold that another process took. */
  shares: boolean;
  lastsNow(): boolean;
}

export class LockChecker implements Checker {
  /** By the Lease's key, its holder and its time of acquisition. */
  readonly #tenures = new Map<string, Tenure>();
  readonly #lastWrites = new WeakMap<Process, Write>();
  #holds: Hold[] = [];
  /** By the Lease's key, the last to begin. */
  readonly #latest = new Map<string, { token: number; tenure: Tenure }>();

  constructor(private readonly world: World) {}

  onChange({ key, plural, before, after, revision, origin }: Change) {
    if (
      plural !== 'leases' ||
      key.includes('-ticket-') ||
      key.endsWith('lease/kubectl-lease-reaper')
    )
      return;
    const sender = origin?.sender;
    const [was, is] = [before, after].map((lease) => lease && this.#tenureOf(key, lease, sender));
    const isForced = sender?.flags.now || (sender?.verb === 'delete' && sender.flags.force);
    const isByHand = origin && !sender;
    if (isForced || isByHand) {
      for (const tenure of this.#tenures.values())
        tenure.isDefeated ||= tenure.key === key || Boolean(isByHand && tenure.lock === key);
    }
    if (was && was !== is)
      was.end = `${after ? 'ended' : 'deleted'} by ${sender?.name ?? 'Kubernetes'}`;
    if (!sender) return;
    // An admission policy may have cut what is stored.
    const askedMs = sender.verb === 'acquire' ? 1000 * (sender.flags.ttl ?? 0) : 0;
    const untilMs = is ? origin.sentMs + atLeast(Math.max(ttlMsOf(after), askedMs)) : -Infinity;
    // Another holder in its place is a take, which nobody may do for it.
    const isOwnDoing = was === is || !holderOf(after) || holderOf(after).startsWith('released-by:');
    if (was && isOwnDoing && actsFor(sender, before)) {
      for (const write of was.writes)
        write.untilMs = Math.min(write.untilMs, was === is ? untilMs : -Infinity);
    }
    // Having taken a further slot, it may note in a free slot 0 that there are others.
    const isAside = !holderOf(after) && this.#lastWrites.get(sender)?.tenure.key !== key;
    if (!is || isAside) return;
    if (sender.verb === 'acquire') is.slots = sender.flags.slots ?? 1;
    const write = { tenure: is, slots: is.slots, lease: after, revision, untilMs };
    if (HOLDERS_VERBS.includes(sender.verb)) is.writes.push(write);
    this.#lastWrites.set(sender, write);
  }

  onWork(process: Process, env: Record<string, string>) {
    const { world } = this;
    if (process.verb === 'heartbeat') return this.#claim(process);
    const { tenure, slots } = this.#lastWrites.get(process)!;
    const slot = Number(env.KUBECTL_LEASE_SLOT);
    // A run without slots passes on the slot that it was told.
    const outer = slots === 1 && !process.flags.slots && process.env.KUBECTL_LEASE_SLOT;
    if (outer ? slot !== Number(outer) : !(slot < slots))
      world.fail('no overlap', process.subject, `there is no slot ${slot} of ${slots}`);
    // It has no watchdog, so nothing stops it while it is frozen, nor until its timers have fired.
    const isFrozen = () => process.verb === 'elector' && process.frozenUntilMs + 5 >= world.nowMs;
    const lastsNow = () => !isFrozen();
    const shares = Boolean(process.flags.reentrant);
    this.#begin({ process, tenure, slots, shares, lastsNow }, Number(env.KUBECTL_LEASE_TOKEN));
  }

  onWorkEnd(process: Process) {
    if (process.verb !== 'heartbeat')
      this.#holds = this.#holds.filter((hold) => hold.process !== process);
  }

  onExit(process: Process, exitCode: number) {
    if (exitCode === 0 && ['acquire', 'create'].includes(process.verb)) this.#claim(process);
  }

  #claim(process: Process) {
    const write = this.#lastWrites.get(process);
    if (!write || !holderOf(write.lease)) return;
    const isAcquire = process.verb === 'acquire';
    // A heartbeat excludes nobody, unless its Lease is a lock.
    if (!isAcquire && labelOf(write.lease, 'pod-backed') !== 'false') return;
    const lastsNow = () => this.world.nowMs < write.untilMs;
    const token = isAcquire ? write.revision : undefined;
    this.#begin(
      { process, tenure: write.tenure, slots: write.slots, shares: true, lastsNow },
      token,
    );
  }

  #begin(hold: Hold, token: number | undefined) {
    const { world } = this;
    const { process, tenure, shares } = hold;
    const { name, subject } = process;
    const counts = (one: Hold) => one.lastsNow() && !one.tenure.isDefeated;
    world.count('acquisitions');
    const where = `${tenure.key}, one of ${hold.slots} slot(s)`;
    world.note(subject, `${name} counts on ${where}${token ? `, with token ${token}` : ''}`);
    const others = this.#holds.filter((one) => one.process.isWorking || one.lastsNow());
    this.#holds = [...others, hold];
    if (!counts(hold)) return;
    const rival = others.find(
      (other) =>
        counts(other) && (clash(hold, other) || freezes(hold, other) || freezes(other, hold)),
    );
    if (rival) {
      const why = rival.tenure.end
        ? `whose hold was ${rival.tenure.end}`
        : `in ${rival.tenure.key}`;
      const how = process.flags.reentrant ? ', as a step,' : '';
      world.fail('no overlap', subject, `${name}${how} works beside ${rival.process.name}, ${why}`);
    }
    if (token === undefined) return;
    const latest = this.#latest.get(tenure.key);
    if (!latest || token > latest.token) this.#latest.set(tenure.key, { token, tenure });
    else if (!shares || latest.tenure !== tenure)
      world.fail('tokens grow', subject, `token ${token} follows ${latest.token}`);
  }

  #tenureOf(key: string, lease, taker: Process | undefined) {
    const id = `${key} ${holderOf(lease)} ${lease.spec.acquireTime}`;
    if (!this.#tenures.has(id)) {
      const slots = taker?.flags.slots ?? 1;
      const isNamed = key.endsWith(`/${taker?.args[0]}`);
      const lock = slots > 1 && !isNamed ? key.replace(/-slot-\d+$/, '') : key;
      this.#tenures.set(id, {
        key,
        holder: holderOf(lease),
        lock,
        slots,
        isDefeated: false,
        writes: [],
      });
    }
    return this.#tenures.get(id)!;
  }
}

function clash({ tenure: one, slots, shares }: Hold, other: Hold) {
  const { key, lock } = other.tenure;
  if (one === other.tenure) return !shares && !other.shares;
  return one.key === key || (one.lock === lock && other.slots !== slots);
}

function freezes({ process: freezer }: Hold, { process: keyed, tenure }: Hold) {
  const isFreeze = freezer.verb === 'acquire' && freezer.flags.next && !freezer.flags.key;
  const isItsKey = keyed.flags.key && keyed.args[0] === freezer.args[0];
  if (!isFreeze || !isItsKey || keyed.namespace !== freezer.namespace) return false;
  const name = namedHolderOf(freezer);
  const mayReenter = keyed.verb === 'acquire' || keyed.flags.reentrant;
  // A step is in the name of the hold that it runs under.
  return !(mayReenter && name && [namedHolderOf(keyed), tenure.holder].includes(name));
}

function namedHolderOf({ flags, env }: Process) {
  const from = flags['holder-from'];
  return from ? `${from.kind}/${from.name}` : (flags.holder ?? env.KUBECTL_LEASE_HOLDER);
}

/** Anyone may act for a Lease that is held in its own name. */
function actsFor({ verb, flags, env }: Process, lease) {
  if (!HOLDERS_VERBS.includes(verb)) return false;
  const holder = holderOf(lease);
  const from = flags['holder-from'];
  if (from) return holder === `${from.kind}.${lease.metadata.namespace}.${from.name}`;
  const own = flags.holder ?? env.KUBECTL_LEASE_HOLDER;
  return holder === lease.metadata.name || (own ? holder === own : holder.includes('@'));
}
