// Every version of every object in one run, and what each server was told of them.

import type { Process } from '../process.js';
import { ALL, type World } from '../world.js';

/** The fresh reads of one judgement take no longer than the 5 s that a request may take. */
const FRESH_MS = 5100;

interface Version {
  atMs: number;
  /** Undefined once it is deleted. */
  object?;
  writer?: Process;
  isRenewal?: boolean;
}

export class History {
  readonly #versions = new Map<string, Version[]>();
  /** By server and the end of the path: when each read was served, and when its reply came. */
  readonly #reads = new Map<string, { servedMs: number; heardMs: number }[]>();
  /** What each server's watches have brought it. */
  readonly #events = new Map<Process, string[]>();
  /** When each server's last list of the pods was served. */
  readonly #podsListedMs = new Map<Process, number>();

  constructor(private readonly world: World) {
    world.observers.push((change) => this.#observe(change));
  }

  follow(server: Process) {
    const events: string[] = [];
    this.#events.set(server, events);
    server.link.onEvents = (lines) => events.push(lines);
    server.link.onReply = ({ method, path, query }, servedMs, isSuccess) => {
      if (method !== 'GET') return;
      const isList = path.endsWith('/pods') && !query?.watch && query?.limit !== 1;
      if (isList && isSuccess) this.#podsListedMs.set(server, servedMs);
      const id = `${server.name} ${path.slice(path.indexOf('/namespaces/'))}`;
      const reads = this.#reads.get(id) ?? this.#reads.set(id, []).get(id)!;
      reads.push({ servedMs, heardMs: this.world.nowMs });
    };
  }

  wasTold(server: Process, lease) {
    return this.#events.get(server)!.some((lines) => lines.includes(lease.spec.renewTime));
  }

  /** Whether a watch or a list has brought the server this version of a pod. */
  knowsPod(server: Process, { object, atMs }: Version) {
    const mark = `"resourceVersion":"${object.metadata.resourceVersion}"`;
    const wasListed = atMs < (this.#podsListedMs.get(server) ?? -Infinity);
    return wasListed || this.#events.get(server)!.some((lines) => lines.includes(mark));
  }

  /** The keys of the Leases that heartbeats may have written. */
  leases() {
    return [...this.#versions.keys()].filter((key) =>
      /^leases\/.*\/(?!kubectl-lease)[^/]*$/.test(key),
    );
  }

  before(key: string, timeMs = Infinity) {
    return (this.#versions.get(key) ?? []).filter(({ atMs }) => atMs < timeMs);
  }

  /** The version that stood then, and the later ones. */
  since(key: string, timeMs: number): Version[] {
    const past = this.before(key, timeMs);
    return [past.at(-1) ?? { atMs: -Infinity }, ...this.before(key).slice(past.length)];
  }

  /** The last moment at which a change to the object was sure to count for this delete. */
  lastChanceMs({ sender, sentMs }, plural: string, namespace: string, name: string) {
    const path = `${namespace && `/namespaces/${namespace}`}/${plural}/${name}`;
    const reads = this.#reads.get(`${sender.name} ${path}`);
    const fresh = reads?.filter(({ heardMs }) => heardMs <= sentMs && heardMs >= sentMs - FRESH_MS);
    // Every judgement reads the Namespace and the pauses, so any of those reads may be this one's.
    const isShared = plural === 'namespaces' || name.includes('pause');
    const read = isShared
      ? fresh?.toSorted((a, b) => b.servedMs - a.servedMs).at(-1)
      : fresh?.at(-1);
    return read?.servedMs ?? sentMs;
  }

  /** The versions from the one that the fresh read found, up to the delete. */
  asRead(origin, plural: string, namespace: string, name: string) {
    const timeMs = this.lastChanceMs(origin, plural, namespace, name);
    const versions = this.since(`${plural}/${namespace}/${name}`, timeMs);
    return versions.filter(({ atMs }) => atMs <= origin.sentMs);
  }

  #observe({ key, plural, before, after, origin }) {
    const { world } = this;
    const { name, namespace } = (after ?? before).metadata;
    if (plural === 'events' || name === 'kubectl-lease-reaper') return;
    const versions = this.#versions.get(key) ?? this.#versions.set(key, []).get(key)!;
    const isRenewal = Boolean(after) && after.spec?.renewTime !== before?.spec?.renewTime;
    versions.push({ atMs: world.nowMs, object: after, writer: origin?.sender, isRenewal });
    if (!world.trace) return;
    const label = after?.metadata.labels?.['kubectl-lease.io/reap'];
    const what = after ? (before ? 'written' : 'created') : 'deleted';
    const by = origin ? (origin.sender?.name ?? 'kubectl') : 'the garbage collector';
    const text = `${key} is ${what} by ${by}${label ? `, with reap=${label}` : ''}`;
    world.note(namespace && !name.includes('pause') ? name : ALL, text);
  }
}
