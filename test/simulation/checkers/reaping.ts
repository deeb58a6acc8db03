// When the server may delete, as docs/operations.md says it. It knows nothing of how the server decides.

import { MAX_DRIFT, MAX_SKEW_MS, seconds } from '../faults.js';
import { History } from './history.js';
import type { Process } from '../process.js';
import { MISSING_LEASE_GRACE_MS } from '../server.js';
import type { World } from '../world.js';

export const REAP = 'kubectl-lease.io/reap';
const OWNER = 'kubectl-lease.io/owns-objects';
/** The leader notices two seconds without a write, and a late reply can hide as many again. */
const NOTICED_OUTAGE_MS = 5000;
/** The fewest silent heartbeats that the brake can see. */
const BRAKE_SEES = 5;

export const consents = (value: string | undefined) => value === 'true' || value === 'evict';
const labelOf = (object, key = REAP) => object?.metadata.labels?.[key];
const ownerOf = (object) => object?.metadata.ownerReferences?.[0].uid;
const ttlMsOf = (lease) => lease.spec.leaseDurationSeconds * 1000;
/** The least true time that a fast clock takes to count this much. */
const atLeast = (ms: number) => ms * (1 - MAX_DRIFT) - 1;

/** One deletion by a server: of a pod, or of a Lease that owns objects. */
interface Reap {
  name: string;
  namespace: string;
  uid: string;
  origin: { sender: Process; sentMs: number };
  /** How long a silence it takes. */
  limitMs: number;
  /** A renewal after this was too late. */
  judgedMs: number;
}

export class ReapChecker {
  /** By the UID of a pod or of a Lease that owns objects, the heartbeats that have begun to renew. */
  readonly heartbeats = new Map<string, Process[]>();
  /** The UIDs for which `keep` has reported success. */
  readonly kept = new Set<string>();
  readonly history: History;

  constructor(private readonly world: World) {
    this.history = new History(world);
    world.observers.push(({ plural, before, after, origin }) => {
      if (after) return;
      const isReap = origin?.sender?.isServer;
      if (this.kept.has(before.metadata.uid) && (isReap || !origin))
        world.fail('keep wins', before.metadata.name, 'it was deleted, though keep had succeeded');
      if (isReap && plural === 'pods') this.#checkPod(before, origin);
      else if (isReap && plural === 'leases') this.#checkOwner(before, origin);
    });
  }

  #fail({ name, origin }: Reap, promise: string, why: string) {
    this.world.fail(promise, name, `${origin.sender.name} deleted ${name}, though ${why}`);
  }

  #checkPod(pod, origin) {
    const { world, history } = this;
    const { name, namespace, uid } = pod.metadata;
    world.count('pods reaped');
    const judgedMs = history.lastChanceMs(origin, 'leases', namespace, name);
    const past = history.before(`leases/${namespace}/${name}`, judgedMs);
    const lease = past.at(-1)?.object;
    const isOwn = ownerOf(lease) === uid;
    const limitMs = isOwn ? ttlMsOf(lease) : MISSING_LEASE_GRACE_MS;
    const reap = { name, namespace, uid, origin, limitMs, judgedMs };
    // A Namespace's consent reaches only the pods that have a Lease of their own.
    this.#checkConsent(reap, (home) => consents(labelOf(pod) ?? (isOwn ? home : undefined)));
    // Of a Lease that is gone, only the heartbeats that the leader saw count.
    const renewal = past.findLast(
      ({ object, isRenewal }) => isRenewal && (lease || history.wasTold(origin.sender, object)),
    );
    const born = history
      .before(`pods/${namespace}/${name}`)
      .find(({ object }) => object?.metadata.uid === uid)!;
    this.#checkSilence(reap, Math.max(renewal?.atMs ?? -Infinity, born.atMs));
    if (isOwn) this.#checkBrake(reap);
  }

  /** This delete can be conditional on the Lease, so no renewal is too late. */
  #checkOwner(lease, origin) {
    const { world, history } = this;
    const { name, namespace, uid } = lease.metadata;
    world.count('owners reaped');
    const reap = { name, namespace, uid, origin, limitMs: ttlMsOf(lease), judgedMs: world.nowMs };
    this.#checkConsent(reap, () => labelOf(lease, OWNER) === 'true');
    const versions = history.before(`leases/${namespace}/${name}`);
    this.#checkSilence(reap, versions.findLast(({ isRenewal }) => isRenewal)!.atMs);
    this.#checkBrake({ ...reap, judgedMs: origin.sentMs });
  }

  #checkConsent(reap: Reap, isGiven: (byNamespace: string | undefined) => boolean) {
    const { namespace, origin } = reap;
    const homes = this.history.asRead(origin, 'namespaces', '', namespace);
    if (!homes.some(({ object }) => labelOf(object) !== 'never' && isGiven(labelOf(object))))
      this.#fail(reap, 'no deletion without consent', 'consent was missing or vetoed');
  }

  #checkSilence(reap: Reap, heardMs: number) {
    const { uid, origin, limitMs, judgedMs } = reap;
    if (judgedMs - heardMs < atLeast(limitMs))
      this.#fail(reap, 'no deletion without silence', `it was heard at ${seconds(heardMs)}`);
    for (const client of this.heartbeats.get(uid) ?? []) {
      const troubledMs = Math.max(client.troubledUntilMs, client.frozenUntilMs);
      if (client.isAlive && troubledMs < judgedMs - limitMs)
        this.#fail(reap, 'no deletion while its client could renew', `${client.name} was well`);
    }
    for (const { startMs, endMs, cuts } of this.world.faults.outages) {
      const wasNoticed = Math.min(endMs, origin.sentMs) - startMs >= NOTICED_OUTAGE_MS;
      if (wasNoticed && cuts(origin.sender) && origin.sentMs < endMs + atLeast(limitMs))
        this.#fail(reap, 'a ttl to renew after an outage', `one lasted until ${seconds(endMs)}`);
    }
    for (const [home, name] of pausesOf(reap.namespace)) {
      const endsMs = this.history.asRead(origin, 'leases', home, name).map(({ object, atMs }) => {
        if (!object) return -Infinity;
        return atMs + (object.spec.holderIdentity ? atLeast(ttlMsOf(object)) : 0);
      });
      const endMs = Math.min(...endsMs);
      // A leader that learns of a resume late dates it by the API servers' clocks.
      if (origin.sentMs < Math.max(endMs, endMs + atLeast(limitMs) - MAX_SKEW_MS))
        this.#fail(reap, 'a pause holds', `${name} lasted until ${seconds(endMs)}`);
    }
  }

  /** During an outage of clients, if it silenced at least five heartbeats and more than half. */
  #checkBrake(reap: Reap) {
    const { world, history } = this;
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
        const wasBeating = wasOnTime && writer?.name.startsWith('heartbeat') && cuts(writer);
        return wasBeating && this.#wasArmed(object, startMs - ttlMsOf(object), reap.origin.sender);
      });
      if (!silenced.some(({ object }) => object.metadata.name === reap.name)) continue;
      for (const scope of [reap.namespace, undefined]) {
        const count = (versions) =>
          versions.filter(({ object }) => !scope || object.metadata.namespace === scope).length;
        const why = `${count(silenced)} of ${count(all)} fell silent at ${seconds(startMs)}`;
        // Until a second client has missed a renewal, the first looks like one that died alone.
        const others = silenced.filter(
          ({ object, atMs }) =>
            object.metadata.name !== reap.name &&
            atMs + ttlMsOf(object) / 3 + MAX_SKEW_MS + 1000 < reap.judgedMs,
        );
        if (count(others) > 0 && count(silenced) >= BRAKE_SEES && 2 * count(silenced) > count(all))
          return this.#fail(reap, 'the brake holds', why);
      }
    }
  }

  /** Whether the Lease's silence would have deleted something, from then until just now. */
  #wasArmed(lease, sinceMs: number, server: Process) {
    const { name, namespace, uid } = lease.metadata;
    const always = (key: string, holds: (object) => boolean) =>
      this.history
        .since(key, sinceMs)
        .every(({ object, atMs }) => atMs === this.world.nowMs || holds(object));
    const isOwner = (object) => object?.metadata.uid === uid && labelOf(object, OWNER) === 'true';
    const isPod = (pod) => pod?.metadata.uid === ownerOf(lease) && consents(labelOf(pod));
    const podKey = `pods/${namespace}/${name}`;
    // The brake cannot count a pod whose label a stalled watch has yet to report.
    const isKnown = () =>
      this.history
        .since(podKey, sinceMs)
        .some((pod) => pod.object && this.history.knowsPod(server, pod));
    return (
      always(`namespaces//${namespace}`, (home) => labelOf(home) !== 'never') &&
      always(`leases/${namespace}/${name}`, (object) => object?.metadata.uid === uid) &&
      (always(`leases/${namespace}/${name}`, isOwner) || (always(podKey, isPod) && isKnown()))
    );
  }
}

const pausesOf = (namespace: string) => [
  [namespace, 'kubectl-lease-pause'],
  ['kubectl-lease', 'kubectl-lease-pause-all'],
];
