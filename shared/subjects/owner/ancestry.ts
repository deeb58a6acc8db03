// Kubernetes deletes an object once all its owners are gone. So it goes with a heartbeat only if
// every line of its owners ends there.

import type { KubeObject, OwnerReference } from '../../kube/objects.js';
import { readReferenced, type ObjectScope } from '../objects/dependents.js';
import { isLeaseType } from './rules/ownership.js';

/** It reads each owner once, so it is for one command, not for a loop. */
export class Ancestry {
  /** By UID. */
  readonly #owners = new Map<string, Promise<KubeObject | undefined>>();

  constructor(private readonly scope: ObjectScope) {}

  /**
   * Where each line ends: at a Lease, at one of `ends`, or at an owner that has none or cannot be
   * read. Objects that own each other keep each other, so a line also ends where it meets itself.
   */
  async rootsOf(object: KubeObject, ends?: ReadonlySet<string>): Promise<OwnerReference[]> {
    const roots: OwnerReference[] = [];
    const met = new Set<string>();
    const follow = async ({ metadata }: KubeObject, line: readonly unknown[]): Promise<void> => {
      for (const owner of metadata.ownerReferences ?? []) {
        if (line.includes(owner.uid)) roots.push(owner);
        if (line.includes(owner.uid) || met.has(owner.uid)) continue;
        met.add(owner.uid);
        const isEnd = isLeaseType(owner) || ends?.has(owner.uid);
        const found = isEnd ? undefined : await this.#read(owner);
        if (found?.metadata.ownerReferences?.length) await follow(found, [...line, owner.uid]);
        else roots.push(owner);
      }
    };
    await follow(object, [object.metadata.uid]);
    return roots;
  }

  #read(owner: OwnerReference): Promise<KubeObject | undefined> {
    const read = this.#owners.get(owner.uid) ?? readReferenced(this.scope, owner);
    this.#owners.set(owner.uid, read);
    return read;
  }
}
