// Once `keep` has succeeded, nothing deletes the object but somebody with kubectl.

import { deletes, isKept, isTerminating, ownerOf } from '../objects.js';
import type { Process } from '../process.js';
import type { World } from '../world.js';
import type { Change, Checker } from './checker.js';
import type { History } from './history.js';

const PROMISE = 'keep wins';

export class KeepChecker implements Checker {
  readonly #kept = new Set<string>();
  /** By each `keep` that is under way, the UIDs that it has labelled. */
  readonly #labelled = new Map<Process, Set<string>>();

  constructor(
    private readonly world: World,
    private readonly history: History,
  ) {}

  onChange(change: Change) {
    const { key, plural, before, after, origin } = change;
    if (['leases', 'rolebindings'].includes(plural) || !before || isTerminating(before)) return;
    const { uid, name } = before.metadata;
    const sender = origin?.sender;
    const isByHand = origin && !sender;
    if (deletes(change)) {
      if (this.#kept.has(uid) && !isByHand)
        this.world.fail(PROMISE, name, `${key} was deleted, though keep had succeeded`);
    } else if (sender?.verb === 'keep') {
      this.#labelled.set(sender, (this.#labelled.get(sender) ?? new Set()).add(uid));
    } else if (!isKept(after) && (isByHand || sender?.flags.force)) {
      for (const uids of [this.#kept, ...this.#labelled.values()]) uids.delete(uid);
    }
  }

  onExit(process: Process, exitCode: number) {
    const uids = this.#labelled.get(process) ?? [];
    this.#labelled.delete(process);
    if (process.verb !== 'keep' || exitCode !== 0 || process.flags['dry-run']) return;
    for (const uid of uids) {
      this.world.count('objects kept');
      this.#kept.add(uid);
    }
    if (!process.args[0].includes('/')) this.#checkNoneLeft(process);
  }

  /** `keep NAME` has missed nothing that the Lease owned all along. */
  #checkNoneLeft({ name, namespace, args, startMs }: Process) {
    const { world, history } = this;
    const uid = world.server.get('leases', args[0], namespace)?.metadata.uid;
    for (const [key, object] of world.server.objects) {
      if (!uid || ownerOf(object) !== uid || key.startsWith('leases/')) continue;
      if (history.since(key, startMs).every((version) => ownerOf(version.object) === uid))
        world.fail(PROMISE, args[0], `${name} succeeded, but the Lease still owns ${key}`);
    }
  }
}
