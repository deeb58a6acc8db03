// The promises of docs/guarantees.md. It knows nothing of how the product keeps them.

import { MAX_DRIFT, seconds } from '../faults.js';
import type { Process } from '../process.js';
import type { World } from '../world.js';

const ONCE = 'a successful --once is not run again';

export interface Hold {
  process: Process;
  slot: number;
  slots: number;
  token: number;
  /** `acquire --next` keeps out every slot. */
  exclusive?: boolean;
  /** It may run under a hold that another process took. */
  reentrant?: boolean;
  once?: string;
  /** It has no watchdog, so nothing stops it while its process is frozen. */
  inProcess?: boolean;
}

export class LockChecker {
  /** Each with the holder and the time of acquisition that its process last wrote. */
  readonly #holds = new Map<Hold, string>();
  /** By slot, the last to begin. */
  readonly #latest: { token: number; tenure: string }[] = [];
  /** By process, the value of `--once` with which its CMD exited 0. */
  readonly #successes = new Map<Process, string>();
  /** Those that then freed the lock without a record. They must not exit 0. */
  readonly #unrecorded = new WeakSet<Process>();
  /** By value of `--once`, the revision that recorded it. */
  readonly #records = new Map<string, number>();
  /** By slot, the revision of the last `break --now` or forced delete. It defeats earlier holds. */
  readonly #forcedAt: number[] = [];
  /** The processes that were told to use force. */
  readonly forcers = new WeakSet<Process>();
  /** The last write to a slot by each process. */
  readonly lastWrites = new WeakMap<
    Process,
    { revision: number; sentMs: number; tenure: string }
  >();
  readonly #writtenMs = new Map<string, number>();

  constructor(
    private readonly world: World,
    private readonly lock: string,
  ) {
    world.observers.push((change) => this.#observe(change));
  }

  /** Work begins under the lock. Returns what to call when it ends. */
  begin(hold: Hold) {
    const { world, lock } = this;
    const { process, slot, slots, token } = hold;
    world.count('acquisitions');
    world.note(
      lock,
      `${process.name} begins work in slot ${slot} of ${slots}, with token ${token}`,
    );
    const { tenure } = this.lastWrites.get(process)!;
    if (this.#counts(hold)) {
      for (const [other, theirs] of this.#holds) {
        if (theirs === tenure && (hold.reentrant || other.reentrant)) continue;
        const clashes =
          other.slot === slot || other.slots !== slots || other.exclusive || hold.exclusive;
        if (!clashes || !this.#counts(other)) continue;
        world.fail('no overlap', lock, `${process.name} works beside ${other.process.name}`);
      }
      if (!(slot < slots)) world.fail('no overlap', lock, `there is no slot ${slot} of ${slots}`);
      const latest = this.#latest[slot] ?? { token: 0 };
      if (token > latest.token) this.#latest[slot] = { token, tenure };
      else if (!hold.reentrant || latest.tenure !== tenure)
        world.fail('tokens grow', lock, `token ${token} follows ${latest.token}`);
    }
    if (token > this.#records.get(hold.once!)!)
      world.fail(ONCE, lock, `${process.name} runs ${hold.once}, whose success was recorded`);
    this.#holds.set(hold, tenure);
    return (exitCode?: number) => {
      if (this.#holds.delete(hold)) world.note(lock, `${process.name} ends work`);
      if (hold.once && exitCode === 0) this.#successes.set(process, hold.once);
    };
  }

  /** A `run --once` has exited 0. */
  checkSuccess(process: Process, value: string) {
    const { world, lock } = this;
    if (this.#unrecorded.has(process))
      world.fail(ONCE, lock, `${process.name} freed the lock without recording ${value}`);
    if (this.#successes.has(process)) return;
    world.count('runs skipped');
    if (![...this.#successes.values()].includes(value))
      world.fail('--once runs at least once', lock, `${process.name} skipped ${value}`);
  }

  #counts({ process, slot, token, inProcess }: Hold) {
    // A thawed process needs a moment for its overdue timers.
    if (inProcess && process.frozenUntilMs + 5 >= this.world.nowMs) return false;
    return !(token < this.#forcedAt[slot]);
  }

  #observe({ key, plural, before, after, revision, origin }) {
    const { world, lock } = this;
    const { name } = (after ?? before).metadata;
    if (plural !== 'leases' || !name.startsWith(lock)) return;
    const sender = origin?.sender;
    if (!after && sender?.isServer) {
      world.count('Leases collected');
      const silentMs = world.nowMs - this.#writtenMs.get(key)!;
      const ttlMs = before.spec.leaseDurationSeconds * 1000 * (1 - MAX_DRIFT);
      if (silentMs < ttlMs || before.metadata.labels['kubectl-lease.io/gc'] !== 'true')
        world.fail('no live Lease is collected', lock, `${name} went after ${seconds(silentMs)}`);
    }
    if (after?.spec.renewTime !== before?.spec.renewTime) this.#writtenMs.set(key, world.nowMs);
    if (name.includes('-ticket-')) return;
    const tenure = `${after?.spec.holderIdentity} ${after?.spec.acquireTime}`;
    if (sender) this.lastWrites.set(sender, { revision, sentMs: origin.sentMs, tenure });
    if (name === lock) this.#observeRecords(after, revision, sender);
    if (this.forcers.has(sender)) this.#forcedAt[Number(name.split('-slot-')[1] ?? 0)] = revision;
    if (!world.trace) return;
    const holder = after?.spec.holderIdentity?.replace(/_.*/, '');
    const state = after ? (holder ? `held by ${holder}` : 'free') : 'deleted';
    const late = `sent ${seconds(world.nowMs - origin?.sentMs)} ago`;
    world.note(lock, `revision ${revision}: ${name} is ${state} (by ${sender?.name}, ${late})`);
  }

  #observeRecords(after, revision: number, sender: Process) {
    if (!after && sender.name.startsWith('delete-')) this.#records.clear();
    const values = JSON.parse(after?.metadata.annotations?.['kubectl-lease.io/once'] ?? '[]');
    for (const value of values) if (!this.#records.has(value)) this.#records.set(value, revision);
    const success = this.#successes.get(sender);
    if (after?.spec.holderIdentity === '' && success && !values.includes(success))
      this.#unrecorded.add(sender);
  }
}
