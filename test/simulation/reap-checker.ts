// When the server may delete, as docs/operations.md says it. It knows nothing of how the server decides.

import { MAX_DRIFT, seconds } from './faults.js';
import type { Process } from './process.js';
import { MISSING_LEASE_GRACE_MS } from './server.js';
import type { World } from './world.js';

export const REAP = 'kubectl-lease.io/reap';
/** An older read is not the "fresh read", after which a change is too late. */
const FRESH_MS = 20_000;
/** The leader notices two seconds without a write, and a late reply can hide as many again. */
const NOTICED_OUTAGE_MS = 5000;

const consents = (value: string | undefined) => value === 'true' || value === 'evict';

export class ReapChecker {
  /** By UID, the heartbeats that have got as far as renewing. */
  readonly heartbeats = new Map<string, Process[]>();
  /** The UIDs for which `keep` has reported success. */
  readonly kept = new Set<string>();
  /** By key, each version of an object, and from when it stood. */
  readonly #history = new Map<string, { atMs: number; object }[]>();
  /** By server and key, when each read was served, and when its reply came. */
  readonly #reads = new Map<string, { servedMs: number; heardMs: number }[]>();
  /** What each server's watches have brought it. */
  readonly #told = new Map<Process, string[]>();

  constructor(private readonly world: World) {
    world.observers.push((change) => this.#observe(change));
  }

  follow(server: Process) {
    const told: string[] = [];
    this.#told.set(server, told);
    server.link.onEvents = (lines) => told.push(lines);
    server.link.onReply = ({ method, path }, servedMs) => {
      if (method !== 'GET') return;
      const [plural, name] = path.split('/').slice(-2);
      const id = `${server.name} ${plural}/${name}`;
      const reads = this.#reads.get(id) ?? this.#reads.set(id, []).get(id)!;
      reads.push({ servedMs, heardMs: this.world.nowMs });
    };
  }

  #observe({ key, plural, before, after, origin }) {
    const { world } = this;
    const { name, namespace } = (after ?? before).metadata;
    if (plural === 'events' || name === 'kubectl-lease-reaper') return;
    const versions = this.#history.get(key) ?? this.#history.set(key, []).get(key)!;
    versions.push({ atMs: world.nowMs, object: after });
    if (world.trace) {
      const label = after?.metadata.labels?.[REAP];
      const what = after ? (before ? 'written' : 'created') : 'deleted';
      const by = origin ? (origin.sender?.name ?? 'kubectl') : 'the garbage collector';
      const text = `${plural}/${name} is ${what} by ${by}${label ? `, with reap=${label}` : ''}`;
      world.note(namespace ? name : '', text);
    }
    if (plural === 'pods' && !after && origin?.sender?.isServer) this.#checkReap(before, origin);
  }

  /** The last moment at which a change to the object was sure to count. */
  #lastChanceMs({ sender, sentMs }, plural: string, name: string) {
    const reads = this.#reads.get(`${sender.name} ${plural}/${name}`);
    const read = reads?.findLast(({ heardMs }) => heardMs <= sentMs);
    return read && read.servedMs > sentMs - FRESH_MS ? read.servedMs : sentMs;
  }

  /** The versions that stood just before that moment, or came in the same millisecond. */
  #versionsAt(key: string, timeMs: number) {
    const versions = this.#history.get(key) ?? [];
    const past = versions.filter(({ atMs }) => atMs < timeMs);
    const ties = versions.filter(({ atMs }) => atMs === timeMs);
    return { past, candidates: [past.at(-1), ...ties].map((version) => version?.object) };
  }

  #checkReap(pod, origin) {
    const { world } = this;
    const { name, namespace, uid, labels } = pod.metadata;
    const fail = (promise: string, why: string) =>
      world.fail(promise, name, `${origin.sender.name} deleted ${name}, though ${why}`);
    world.count('pods reaped');
    if (this.kept.has(uid)) fail('keep wins', 'keep had succeeded');

    const homeMs = this.#lastChanceMs(origin, 'namespaces', namespace);
    const homes = this.#versionsAt(`namespaces//${namespace}`, homeMs).candidates;
    if (!homes.some((home) => consents(labels?.[REAP] ?? home?.metadata.labels?.[REAP])))
      fail('no deletion without consent', 'nothing gave consent');

    const judgedMs = this.#lastChanceMs(origin, 'leases', name);
    const { past } = this.#versionsAt(`leases/${namespace}/${name}`, judgedMs);
    const lease = past.at(-1)?.object;
    const isOwn = lease?.metadata.ownerReferences?.[0].uid === uid;
    if (!isOwn && !consents(labels?.[REAP]))
      fail('no deletion without consent', 'it has no Lease, and no label of its own');
    const limitMs = isOwn ? lease.spec.leaseDurationSeconds * 1000 : MISSING_LEASE_GRACE_MS;
    const leastMs = limitMs * (1 - MAX_DRIFT) - 1;
    // Of a Lease that is gone, only the heartbeats that the leader saw count.
    const wasSeen = ({ spec }) =>
      lease || this.#told.get(origin.sender)!.some((lines) => lines.includes(spec.renewTime));
    const renewal = past.findLast(
      ({ object }, index) =>
        object &&
        object.spec.renewTime !== past[index - 1]?.object?.spec.renewTime &&
        wasSeen(object),
    );
    const born = this.#history
      .get(`pods/${namespace}/${name}`)!
      .find(({ object }) => object?.metadata.uid === uid)!;
    const silentMs = judgedMs - Math.max(renewal?.atMs ?? -Infinity, born.atMs);
    if (silentMs < leastMs)
      fail('no deletion without silence', `it was heard ${seconds(silentMs)} ago`);

    for (const client of this.heartbeats.get(uid) ?? []) {
      const troubledMs = Math.max(client.startMs, client.troubledUntilMs, client.frozenUntilMs);
      if (client.isAlive && troubledMs < judgedMs - limitMs)
        fail('no deletion while its client could renew', `${client.name} was well`);
    }
    for (const { startMs, endMs, cuts } of world.faults.outages) {
      if (!cuts(origin.sender) || Math.min(endMs, origin.sentMs) - startMs < NOTICED_OUTAGE_MS)
        continue;
      if (origin.sentMs < endMs + leastMs - 1000)
        fail('a ttl to renew after an outage', `an outage lasted until ${seconds(endMs)}`);
    }
  }
}
