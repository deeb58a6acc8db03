// When the brake must hold a deletion back.

import { MAX_SKEW_MS, seconds } from '../faults.js';
import {
  consents,
  isArmed,
  isProtected,
  labelOf,
  NAMESPACE_LEASE,
  ownerOf,
  ownsObjects,
  ttlMsOf,
} from '../objects.js';
import type { Process } from '../process.js';
import type { World } from '../world.js';
import type { History } from './history.js';
import type { Reap } from './reaping.js';
import { pausesOf } from './targets.js';

/** The fewest silent heartbeats that the brake can see. */
const BRAKE_SEES = 5;

export class Silences {
  constructor(
    private readonly world: World,
    private readonly history: History,
  ) {}

  /** During an outage of clients, if it silenced at least five heartbeats and more than half. */
  whyBraked(reap: Reap) {
    const { world, history } = this;
    const isOwn = (lease) => [lease.metadata.uid, ownerOf(lease)].includes(reap.uid);
    for (const { startMs, endMs, cuts } of world.faults.outages) {
      if (reap.judgedMs < startMs || reap.judgedMs > endMs) continue;
      // A resume lets go of the brake.
      const wasResumed = pausesOf(reap.namespace).some(([home, name]) =>
        history
          .before(`leases/${home}/${name}`)
          .some(
            ({ object, atMs }) => !object?.spec.holderIdentity && atMs > startMs - 2 * MAX_SKEW_MS,
          ),
      );
      if (wasResumed) continue;
      const all = history.leases().flatMap((key) => {
        const last = history.before(key, reap.judgedMs).findLast(({ isRenewal }) => isRenewal);
        return last && last.atMs + ttlMsOf(last.object) > startMs - reap.limitMs ? [last] : [];
      });
      const silenced = all.filter(({ object, atMs, writer }) => {
        const wasOnTime = atMs > startMs - 0.35 * ttlMsOf(object) && atMs <= startMs + 200;
        const wasBeating = wasOnTime && this.#wasSteady(object, writer, startMs) && cuts(writer!);
        return wasBeating && this.#wasArmed(object, startMs - ttlMsOf(object), reap.origin.sender);
      });
      if (!silenced.some(({ object }) => isOwn(object))) continue;
      for (const scope of [reap.namespace, undefined]) {
        const count = (versions) =>
          versions.filter(({ object }) => !scope || object.metadata.namespace === scope).length;
        const why = `${count(silenced)} of ${count(all)} fell silent at ${seconds(startMs)}`;
        // Until a second client has missed a renewal, the first looks like one that died alone.
        const others = silenced.filter(
          ({ object, atMs }) =>
            !isOwn(object) && atMs + ttlMsOf(object) / 3 + MAX_SKEW_MS + 1000 < reap.judgedMs,
        );
        if (count(others) > 0 && count(silenced) >= BRAKE_SEES && 2 * count(silenced) > count(all))
          return why;
      }
    }
  }

  /** A heartbeat says what it is. Any other client shows it, by four renewals in its last ttl and a half. */
  #wasSteady(lease, writer: Process | undefined, untilMs: number) {
    if (writer?.verb === 'heartbeat') return writer.finishedMs > this.world.nowMs;
    const { namespace, name } = lease.metadata;
    const versions = this.history.since(
      `leases/${namespace}/${name}`,
      untilMs - 1.5 * ttlMsOf(lease),
    );
    const renewals = versions
      .slice(1)
      .filter(({ isRenewal, atMs }) => isRenewal && atMs <= untilMs);
    return ['renew', 'renewer'].includes(writer?.verb) && renewals.length >= 4;
  }

  /** Whether the Lease's silence would have deleted something, from then until just now. */
  #wasArmed(lease, sinceMs: number, server: Process) {
    const { name, namespace, uid } = lease.metadata;
    const always = (key: string, holds: (object) => boolean) =>
      this.history
        .since(key, sinceMs)
        .every(({ object, atMs }) => atMs === this.world.nowMs || holds(object));
    const isOwner = (object) => object?.metadata.uid === uid && ownsObjects(object);
    const isPod = (pod) => pod?.metadata.uid === ownerOf(lease) && consents(pod);
    const isItsNamespace = (home) =>
      home &&
      home.metadata.uid === labelOf(lease, 'namespace-uid') &&
      isArmed(home) &&
      !isProtected(home);
    const podKey = `pods/${namespace}/${name}`;
    // The brake cannot count a pod whose label a stalled watch has yet to report.
    const isKnown = () =>
      this.history
        .since(podKey, sinceMs)
        .some((pod) => pod.object && this.history.knowsPod(server, pod));
    return (
      always(`namespaces//${namespace}`, (home) => labelOf(home, 'reap') !== 'never') &&
      always(`leases/${namespace}/${name}`, (object) => object?.metadata.uid === uid) &&
      (always(`leases/${namespace}/${name}`, isOwner) ||
        (name === NAMESPACE_LEASE && always(`namespaces//${namespace}`, isItsNamespace)) ||
        (always(podKey, isPod) && isKnown()))
    );
  }
}
