// Which processes are meant to be renewing what.

import { ttlMsOf } from '../objects.js';
import type { Process } from '../process.js';
import type { World } from '../world.js';
import type { Change, Checker } from './checker.js';

/** `adopt` and `keep` renew for as long as they work on a Lease's objects. */
const VERBS = ['heartbeat', 'adopt', 'keep'];

export class Renewers implements Checker {
  /** By the UID of a Lease or of a pod. */
  readonly #begun = new Map<string, Process[]>();
  /** The last write of each process that has yet to begin. */
  readonly #written = new WeakMap<Process, unknown>();

  constructor(private readonly world: World) {}

  /** Those that have not ended, nor been told that there is nothing left to renew. */
  of(uid: string | undefined) {
    return (this.#begun.get(uid!) ?? []).filter(({ isAlive, hasLost }) => isAlive && !hasLost);
  }

  onChange({ plural, before, after, origin }: Change) {
    const sender = origin?.sender;
    // They learn of a forced cut, or of an edit by hand, only at their next renewal.
    const isCut = plural === 'leases' && before && after && ttlMsOf(after) < ttlMsOf(before);
    const isEdited = plural === 'leases' && before && after && !sender;
    for (const one of isEdited || (isCut && sender!.flags.force) ? this.of(after.metadata.uid) : [])
      one.troubledUntilMs = Math.max(one.troubledUntilMs, this.world.nowMs + ttlMsOf(before));
    if (plural === 'leases' && sender && !sender.renews && VERBS.includes(sender.verb))
      this.#written.set(sender, after);
  }

  /** A heartbeat begins once its first write is answered. That write says what it is for. */
  onAnswer(process: Process) {
    const lease = this.#written.get(process) as { metadata };
    if (!lease) return;
    this.#written.delete(process);
    const { uid, ownerReferences: [owner] = [] } = lease.metadata;
    const podUid = process.args[0].startsWith('pod/') && owner?.kind === 'Pod' && owner.uid;
    process.renews = { uid, podUid, ttlMs: ttlMsOf(lease), sinceMs: this.world.nowMs };
    for (const one of podUid ? [uid, podUid] : [uid])
      this.#begun.set(one, [...this.of(one), process]);
    process.onRenewing?.();
  }
}
