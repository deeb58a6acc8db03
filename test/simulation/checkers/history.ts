// Every version of every object in one run, and what each server was told of them.

import { seconds } from '../faults.js';
import { holderOf, labelOf } from '../objects.js';
import type { Process } from '../process.js';
import { ALL, type World } from '../world.js';
import type { Change, Checker } from './checker.js';

/** The fresh reads of one judgement take no longer than the 5 s that a request may take. */
const FRESH_MS = 5100;

const SLOTS = 'kubectl-lease.io/slots';

interface Version {
  atMs: number;
  /** Undefined once it is deleted. */
  object?;
  writer?: Process;
  isRenewal?: boolean;
}

export class History implements Checker {
  readonly #versions = new Map<string, Version[]>();
  /** By server and the end of the path: when each read was served, and when its reply came. */
  readonly #reads = new Map<string, { servedMs: number; heardMs: number }[]>();
  /** What each server's watches have brought it. */
  readonly #events = new Map<Process, string[]>();
  /** When each server's last list of the pods was served. */
  readonly #podsListedMs = new Map<Process, number>();

  constructor(private readonly world: World) {}

  follow(server: Process) {
    const events: string[] = [];
    this.#events.set(server, events);
    server.link.onEvents = (lines) => events.push(lines);
  }

  onReply(server: Process, { method, path, query }, servedMs: number, isSuccess: boolean) {
    if (method !== 'GET') return;
    const isList = path.endsWith('/pods') && !query?.watch && query?.limit !== 1;
    if (isList && isSuccess) this.#podsListedMs.set(server, servedMs);
    const id = `${server.name} ${path.slice(path.indexOf('/namespaces/'))}`;
    const reads = this.#reads.get(id) ?? this.#reads.set(id, []).get(id)!;
    reads.push({ servedMs, heardMs: this.world.nowMs });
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
      /^leases\/.*\/(?!kubectl-lease-pause)[^/]*$/.test(key),
    );
  }

  lastRenewalMs(key: string) {
    return this.#versions.get(key)?.findLast(({ isRenewal }) => isRenewal)?.atMs ?? -Infinity;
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

  onChange({ key, plural, before, after, revision, origin }: Change) {
    const { world } = this;
    const { name, namespace } = (after ?? before).metadata;
    if (plural === 'events' || key === 'leases/kubectl-lease/kubectl-lease-reaper') return;
    const versions = this.#versions.get(key) ?? this.#versions.set(key, []).get(key)!;
    const isRenewal = Boolean(after) && after.spec?.renewTime !== before?.spec?.renewTime;
    versions.push({ atMs: world.nowMs, object: after, writer: origin?.sender, isRenewal });
    if (!world.trace) return;
    const by = origin ? (origin.sender?.name ?? 'kubectl') : 'Kubernetes';
    const lateMs = world.nowMs - (origin?.sentMs ?? world.nowMs);
    const late = lateMs > 500 ? `, ${seconds(lateMs)} late` : '';
    const text = `revision ${revision}, by ${by}${late}: ${key} ${summary(plural, after)}`;
    world.note(
      name.includes('pause') ? ALL : name.startsWith('kubectl-lease-') ? (namespace ?? name) : name,
      text,
    );
  }
}

function summary(plural: string, object) {
  if (!object) return 'is deleted';
  const marks = [
    plural === 'namespaces' && `#${Number(object.metadata.uid.slice(-12))}`,
    object.metadata.deletionTimestamp && 'terminating',
    plural === 'leases' && `"${holderOf(object)}" ${object.spec.leaseDurationSeconds}s`,
    object.metadata.annotations?.[SLOTS] && `slots=${object.metadata.annotations[SLOTS]}`,
    ...['reap', 'pod-backed', 'owns-objects', 'gc', 'armed', 'namespace-uid'].map(
      (key) => labelOf(object, key) && `${key}=${labelOf(object, key)!.replace(/^0+-.*-0+/, '#')}`,
    ),
    ...(object.metadata.ownerReferences ?? []).map(({ kind, name }) => `of ${kind}/${name}`),
  ];
  return `is [${marks.filter(Boolean).join(', ')}]`;
}
