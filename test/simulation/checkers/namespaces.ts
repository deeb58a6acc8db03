// Which Namespaces may be armed, or deleted, by anyone. reaping.ts says when the server may.

import { NAMESPACE_ROLE, SERVER_ACCOUNT } from '../install.js';
import { deletes, isArmed, isHalfArmed, isProtected, isTerminating, labelOf } from '../objects.js';
import type { Process } from '../process.js';
import type { World } from '../world.js';
import type { Change, Checker } from './checker.js';

/** A command takes back a Namespace that it made, or may have made, and that nobody has armed or kept. */
function undoes(sender: Process, namespace, made: { uid: string } | undefined) {
  const isOwn = made?.uid === namespace.metadata.uid || sender.troubledUntilMs >= sender.startMs;
  return isOwn && isHalfArmed(namespace) && !sender.isServer;
}

export class NamespaceChecker implements Checker {
  /** The UIDs of those that a command made, or that have been armed before. */
  readonly #offered = new Set<string>();
  /** By each command that has made a Namespace, that Namespace's metadata. */
  readonly #made = new WeakMap<Process, { name: string; uid: string }>();

  constructor(private readonly world: World) {}

  onChange(change: Change) {
    const { plural, before, after, origin } = change;
    const sender = origin?.sender;
    if (plural === 'rolebindings' && sender && after) return this.#checkBinding(after, sender.name);
    if (plural !== 'namespaces' || !after) return;
    const { name, uid } = after.metadata;
    const fail = (promise: string, what: string) =>
      this.world.fail(promise, name, `${sender!.name} ${what}`);
    if (sender && deletes(change)) {
      this.world.count('Namespaces deleted');
      if (isProtected(before)) fail('a protected Namespace stays', `deleted ${name}`);
      if (!isArmed(before) && !undoes(sender, before, this.#made.get(sender)))
        fail('only an armed Namespace goes', `deleted ${name}`);
    } else if (sender && before && isArmed(after) && !isArmed(before)) {
      this.world.count('Namespaces armed');
      if (isProtected(before)) fail('a protected Namespace stays', `armed ${name}`);
      if (!this.#offered.has(uid) && !sender.flags.force && !sender.flags.existing)
        fail('only an armed Namespace goes', `armed ${name}, which existed, without --existing`);
    }
    if (sender && !before) this.#made.set(sender, after.metadata);
    if ((sender && !before) || labelOf(after, 'armed') === uid) this.#offered.add(uid);
  }

  /** A command that met no fault but a refusal leaves no Namespace that it has only begun to arm. */
  onExit(process: Process, exitCode: number) {
    const made = this.#made.get(process);
    const isWell = Math.max(process.troubledUntilMs, process.throttledMs) < process.startMs;
    if (!made || !isWell || exitCode === 0) return;
    this.world.count('armings refused');
    const left = this.world.server.get('namespaces', made.name, '');
    if (left?.metadata.uid !== made.uid || isTerminating(left) || labelOf(left, 'reap')) return;
    if (labelOf(left, 'armed') === 'pending')
      this.world.fail('arming is all or nothing', made.name, `${process.name} left ${made.name}`);
  }

  #checkBinding({ metadata, subjects, roleRef }, who: string) {
    const isServers = ({ kind, name, namespace }) =>
      String([kind, name, namespace]) === String(Object.values(SERVER_ACCOUNT));
    if (roleRef.name !== NAMESPACE_ROLE || !subjects.every(isServers))
      this.world.fail('no right is given away', metadata.namespace, `${who} bound ${roleRef.name}`);
  }
}
