// Which Namespaces may be armed, or deleted, by anyone. reaping.ts says when the server may.

import { NAMESPACE_ROLE, SERVER_ACCOUNT } from '../install.js';
import { deletes, isArmed, isProtected, labelOf } from '../objects.js';
import type { World } from '../world.js';
import type { Change, Checker } from './checker.js';

export class NamespaceChecker implements Checker {
  /** The UIDs of those that a command made, or that have been armed before. */
  readonly #offered = new Set<string>();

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
      if (!isArmed(before)) fail('only an armed Namespace goes', `deleted ${name}`);
    } else if (sender && before && isArmed(after) && !isArmed(before)) {
      this.world.count('Namespaces armed');
      if (isProtected(before)) fail('a protected Namespace stays', `armed ${name}`);
      if (!this.#offered.has(uid) && !sender.flags.force)
        fail('only an armed Namespace goes', `armed ${name}, which existed, without --force`);
    }
    if ((sender && !before) || labelOf(after, 'armed') === uid) this.#offered.add(uid);
  }

  #checkBinding({ metadata, subjects, roleRef }, who: string) {
    const isServers = ({ kind, name, namespace }) =>
      String([kind, name, namespace]) === String(Object.values(SERVER_ACCOUNT));
    if (roleRef.name !== NAMESPACE_ROLE || !subjects.every(isServers))
      this.world.fail('no right is given away', metadata.namespace, `${who} bound ${roleRef.name}`);
  }
}
