// What a command, or the server's collector, may delete. reaping.ts has the reaper.

import { seconds } from '../faults.js';
import {
  deletes,
  isArmed,
  isHalfArmed,
  labelOf,
  NAMESPACE_LEASE,
  ownsObjects,
  ttlMsOf,
} from '../objects.js';
import type { Process } from '../process.js';
import type { World } from '../world.js';
import { atLeast, type Change, type Checker } from './checker.js';
import type { History } from './history.js';
import type { Renewers } from './renewers.js';
import { couldRenew } from './throttling.js';

const UNASKED = 'a command deletes only what it was asked to';

export class DeletionChecker implements Checker {
  constructor(
    private readonly world: World,
    private readonly history: History,
    private readonly renewers: Renewers,
  ) {}

  onChange(change: Change) {
    const { key, plural, before, origin } = change;
    const sender = origin?.sender;
    if (!deletes(change) || !sender || plural === 'rolebindings') return;
    const fail = (promise: string, why: string) =>
      this.world.fail(promise, before.metadata.name, `${sender.name} deleted ${key}, ${why}`);
    const isRemoval = removesOnExit(sender) && this.#canBeKeptAlive(plural, before);
    const other = isRemoval && this.#fellowOf(sender, before.metadata.uid, plural);
    if (other) fail('the last one out deletes', `which ${other.name} was still renewing`);
    if (plural === 'leases') return this.#checkLease(key, before, sender, fail);
    const isNamed = sender.args[0] === `${plural.slice(0, -1)}/${before.metadata.name}`;
    // namespaces.ts checks that one which is half armed is this command's own.
    const isAsked = removesOnExit(sender) || (plural === 'namespaces' && isHalfArmed(before));
    if (!sender.isServer && !(isNamed && isAsked)) fail(UNASKED, 'without --rm');
  }

  /** Not a Namespace that nobody has been handed yet, a hold that has ended, or a gone pod's Lease. */
  #canBeKeptAlive(plural: string, object) {
    if (plural !== 'leases') return plural !== 'namespaces' || !isHalfArmed(object);
    if (ownsObjects(object)) return true;
    const { namespace, name, ownerReferences: [owner] = [] } = object.metadata;
    if (owner?.kind !== 'Pod' || owner.name !== name) return object.spec.holderIdentity !== '';
    return this.world.server.objects.get(`pods/${namespace}/${name}`)?.metadata.uid === owner.uid;
  }

  /** Another heartbeat on its Lease that is well, and was there before `leaver` had finished. */
  #fellowOf(leaver: Process, deletedUid: string, plural: string) {
    const { world } = this;
    const uid = plural === 'leases' ? deletedUid : leaver.renews?.uid;
    return this.renewers.of(uid).find((other) => {
      const isRunning = other.verb === 'heartbeat' && other.finishedMs === Infinity;
      const wasThere = other.renews!.sinceMs < leaver.finishedMs;
      return (
        other !== leaver &&
        isRunning &&
        wasThere &&
        couldRenew(
          other,
          Math.min(leaver.finishedMs, world.nowMs) - other.renews!.ttlMs,
          world.nowMs,
        )
      );
    });
  }

  #checkLease(key: string, lease, sender: Process, fail: (promise: string, why: string) => void) {
    const { world, history } = this;
    const { verb, flags, args, isServer } = sender;
    if (verb === 'delete' && flags.force) return;
    const versions = history
      .before(key)
      .filter(({ object }) => object?.metadata.uid === lease.metadata.uid);
    const hasWritten = versions.some(({ writer }) => writer === sender);
    // It takes back a Lease that it has only just made, or made for a Namespace that it could not arm.
    const { name, namespace } = lease.metadata;
    const home = world.server.objects.get(`namespaces//${namespace}`);
    const isUnused = versions.length === 1 || (name === NAMESPACE_LEASE && !isArmed(home));
    if (isUnused && versions.every(({ writer }) => writer === sender)) return;
    if (ownsObjects(lease)) {
      if (!isServer && !(hasWritten && removesOnExit(sender))) fail(UNASKED, 'which owned objects');
      return;
    }
    const isPods =
      lease.metadata.ownerReferences?.[0].kind === 'Pod' ||
      labelOf(lease, 'pod-backed') === 'true' ||
      labelOf(lease, 'kind') === 'pod';
    if (isServer) {
      world.count('Leases collected');
      if (labelOf(lease, 'gc') !== 'true') fail('no live Lease is collected', 'with no gc label');
    } else if (key.includes('-ticket-') ? hasWritten : removesOnExit(sender)) return;
    // A pod that is kept needs no Lease, and an earlier pod's is in the way.
    else if (isPods && /^(pod|namespace)\//.test(args[0] ?? '') && verb !== 'delete') return;
    if (lease.spec.holderIdentity === '') return;
    const silentMs = world.nowMs - history.lastRenewalMs(key);
    if (silentMs < atLeast(ttlMsOf(lease)))
      fail('no live Lease is collected', `which was silent for ${seconds(silentMs)}`);
  }
}

const removesOnExit = ({ verb, flags }: Process) => verb === 'heartbeat' && Boolean(flags.rm);
