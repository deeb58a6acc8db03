// A small model of the API server, its garbage collector and its namespace controller. It knows no
// finalizers. test/integration/harness/conformance.test.ts holds it to the real one.

import { ApiError } from '../../shared/kube/errors.js';
import type { Clock } from '../../shared/time/clock.js';
import { managedFieldsAfter } from './managed-fields.js';
import { DISCOVERY, parsePath, patched, selectorOf } from './requests.js';
import { accessOf, isAllowed, type Access } from './rights.js';

/** Of the lists that have further pages, only this many can be continued. */
const MAX_OPEN_LISTS = 20;

/** Who sent a request and when, and how far ahead the clock is of the replica that serves it. */
export interface Origin {
  sender?: unknown;
  /** Without one, the request may do anything. */
  user?: string;
  sentMs?: number;
  skewMs?: number;
}

function addTo<T>(index: Map<string, Set<T>>, key: string, item: T) {
  index.set(key, (index.get(key) ?? new Set<T>()).add(item));
}

export class ModelApiServer {
  /** By `plural/namespace/name`. A stored object is never changed. */
  objects = new Map();
  revision = 1;
  /** Told of each change. That of the garbage collector has no origin. */
  onCommit: ((change) => void) | undefined;
  /** Admission: it may change, or refuse, an object that is about to be stored. */
  admit: ((object, plural: string, namespace: string, origin) => void) | undefined;
  collectorDelayMs = () => 10;
  /** Every change since the last compaction. */
  #log = [];
  /** By plural, or by key for a watch of one name. */
  readonly #watches = new Map<string, Set<(change) => void>>();
  /** By UID, the keys of the objects that ever named it as their owner. */
  readonly #dependents = new Map<string, Set<string>>();
  /** By plural, its objects in the order of a list. A creation discards that. */
  readonly #sorted = new Map<string, Map<string, unknown>>();
  readonly #openLists = new Map();
  #listCount = 0;
  #second = { value: NaN, text: '' };

  constructor(private readonly clock: Clock) {}

  get(plural: string, name: string, namespace = 'ns') {
    return this.objects.get(`${plural}/${namespace}/${name}`);
  }

  /** Returns a function that brings etcd back to this moment. */
  snapshot() {
    const state = [new Map(this.objects), this.revision, [...this.#log]] as const;
    return () => {
      [this.objects, this.revision, this.#log] = state;
      this.#sorted.clear();
    };
  }

  /** From now on, a watch from an earlier revision gets 410. */
  compact() {
    this.#log = [];
  }

  /** Returns the reply, or throws an ApiError. */
  handle(request, origin: Origin = {}) {
    const { method, path, query = {}, body } = request;
    if (path.endsWith('/selfsubjectreviews')) {
      const status = { userInfo: { username: origin.user ?? 'alice' } };
      return { metadata: { creationTimestamp: this.#time(origin) }, status };
    }
    // Nobody here is in a team.
    if (path.endsWith('/selfsubjectrulesreviews')) return { status: { resourceRules: [] } };
    if (path in DISCOVERY) return DISCOVERY[path];
    if (path.endsWith('/selfsubjectaccessreviews'))
      return { status: { allowed: this.#allows(origin, body.spec.resourceAttributes) } };
    const target = parsePath(path);
    const { namespace, plural, name = body?.metadata?.name, isEviction } = target;
    if (origin.user && !this.#allows(origin, accessOf(method, target)))
      throw new ApiError(403, `${plural} is forbidden to ${origin.user}`, plural);
    if (!name) return this.#list(plural, namespace, query);
    const key = `${plural}/${namespace}/${name}`;
    const current = this.objects.get(key);
    const refuse = (status: number, why: string) => {
      throw new ApiError(status, `${plural} "${name}" ${why}`, plural);
    };
    const removes = method === 'DELETE' || isEviction;
    const options = removes && (body?.deleteOptions ?? body ?? {});
    const { uid, resourceVersion } = (options ? options.preconditions : body?.metadata) ?? {};
    if (!current) {
      if (method === 'PUT' && uid) refuse(409, 'has another UID');
      const creates = method === 'POST' ? !removes : method === 'PUT' && plural === 'leases';
      if (!creates) refuse(404, 'not found');
      const home = namespace && this.get('namespaces', namespace, '');
      if (namespace && !home)
        throw new ApiError(404, `namespaces "${namespace}" not found`, 'namespaces');
      if (home && home.metadata.deletionTimestamp)
        refuse(403, `is forbidden: namespace ${namespace} is being terminated`);
    } else {
      if (method === 'GET') return current;
      if (method === 'POST' && !removes) refuse(409, 'already exists');
      if (resourceVersion && resourceVersion !== current.metadata.resourceVersion)
        refuse(409, 'has been modified');
      if (uid && uid !== current.metadata.uid)
        refuse(method === 'PATCH' ? 422 : 409, 'has another UID');
      if (method === 'PUT' && !resourceVersion && plural === 'leases')
        refuse(422, 'needs a resourceVersion');
    }
    const isStrategic = Boolean(request.contentType?.includes('strategic'));
    const wanted = method === 'PATCH' ? patched(current, body, isStrategic) : body;
    const remains =
      removes && plural === 'namespaces' ? this.#terminating(current, origin) : undefined;
    const next = removes ? remains : this.#stored(current, wanted, request, origin);
    if (next !== current && !(options || query).dryRun) this.#commit(key, next, origin);
    return next ?? {};
  }

  /** Sends events, each as a line of JSON, until the returned function is called. */
  watch({ path, query }, send: (line: string) => void) {
    const { namespace, plural } = parsePath(path);
    const selects = selectorOf(namespace, query);
    const line = (type: string, object) => `${JSON.stringify({ type, object })}\n`;
    const from = Number(query.resourceVersion ?? this.revision);
    const missed = this.revision - from;
    if (missed > this.#log.length) {
      send(line('ERROR', { kind: 'Status', code: 410, message: 'too old resource version' }));
      return () => undefined;
    }
    const relay = (change) => {
      const { before, after, revision } = change;
      if (revision <= from || change.plural !== plural) return;
      const was = before && selects(before);
      if (after && selects(after)) {
        send(was ? (change.line ??= line('MODIFIED', after)) : line('ADDED', after));
      } else if (was) {
        const metadata = { ...before.metadata, resourceVersion: String(revision) };
        send(line('DELETED', { ...before, metadata }));
      }
    };
    if (query.resourceVersion === undefined)
      for (const object of this.all(plural).filter(selects)) send(line('ADDED', object));
    if (missed > 0) this.#log.slice(-missed).forEach(relay);
    const name = /^metadata\.name=([^,]+)$/.exec(query.fieldSelector ?? '')?.[1];
    const index = name && namespace ? `${plural}/${namespace}/${name}` : plural;
    addTo(this.#watches, index, relay);
    return () => void this.#watches.get(index)!.delete(relay);
  }

  #allows({ user }: Origin, access: Access) {
    return !user || isAllowed((plural) => this.all(plural), user, access);
  }

  #terminating(namespace, origin: Origin) {
    if (namespace.metadata.deletionTimestamp) return namespace;
    const marks = {
      deletionTimestamp: this.#time(origin),
      resourceVersion: `${this.revision + 1}`,
    };
    return { ...namespace, metadata: { ...namespace.metadata, ...marks } };
  }

  /** What the namespace controller does. It deletes as a client, so its changes have an origin. */
  #empty(name: string) {
    const remove = (key: string) =>
      this.#commit(key, undefined, { sentMs: this.clock.monotonicMs() });
    for (const [key, { metadata }] of this.objects) if (metadata.namespace === name) remove(key);
    this.clock.after(this.collectorDelayMs(), () => remove(`namespaces//${name}`));
  }

  #time({ skewMs = 0 }: Origin) {
    const value = Math.floor((this.clock.wallMs() + skewMs) / 1000);
    if (value !== this.#second.value)
      this.#second = { value, text: new Date(value * 1000).toISOString().replace('.000', '') };
    return this.#second.text;
  }

  /** In the order of a list. */
  all(plural: string) {
    let sorted = this.#sorted.get(plural);
    if (!sorted) {
      const keys = [...this.objects.keys()].filter((key) => key.startsWith(`${plural}/`)).sort();
      sorted = new Map(keys.map((key) => [key, this.objects.get(key)]));
      this.#sorted.set(plural, sorted);
    }
    return [...sorted.values()];
  }

  #list(plural: string, namespace: string, query) {
    const [id = String(++this.#listCount), start = 0] = query.continue?.split(' ') ?? [];
    const list = query.continue
      ? this.#openLists.get(id)
      : { all: this.all(plural).filter(selectorOf(namespace, query)), revision: this.revision };
    if (!list) throw new ApiError(410, 'the continue parameter is too old');
    const end = Number(start) + Number(query.limit ?? Infinity);
    const hasMore = end < list.all.length;
    if (hasMore) this.#openLists.set(id, list);
    if (this.#openLists.size > MAX_OPEN_LISTS)
      this.#openLists.delete([...this.#openLists.keys()][0]);
    return {
      items: list.all.slice(Number(start), end),
      metadata: {
        resourceVersion: `${list.revision}`,
        continue: hasMore ? `${id} ${end}` : undefined,
      },
    };
  }

  /** `current` itself if the write changes nothing. */
  #stored(current, wanted, { path, query = {} }, origin: Origin) {
    const { plural, namespace } = parsePath(path);
    const time = this.#time(origin);
    const object = JSON.parse(JSON.stringify(wanted));
    this.admit?.(object, plural, namespace, origin);
    const { metadata } = object;
    for (const key of ['labels', 'annotations', 'ownerReferences'])
      if (metadata[key] && Object.keys(metadata[key]).length === 0) metadata[key] = undefined;
    metadata.managedFields = managedFieldsAfter(current, object, query.fieldManager, time);
    if (!metadata.managedFields) return current;
    metadata.namespace = namespace || undefined;
    metadata.uid =
      current?.metadata.uid ?? `00000000-0000-4000-8000-${`${this.revision}`.padStart(12, '0')}`;
    metadata.creationTimestamp = current?.metadata.creationTimestamp ?? time;
    metadata.resourceVersion = query.dryRun
      ? current?.metadata.resourceVersion
      : String(this.revision + 1);
    return object;
  }

  #commit(key: string, after, origin?: Origin) {
    const plural = key.slice(0, key.indexOf('/'));
    const before = this.objects.get(key);
    const change = {
      key,
      plural,
      before,
      after,
      revision: ++this.revision,
      origin,
      line: undefined,
    };
    if (after) this.objects.set(key, after);
    else this.objects.delete(key);
    if (!before) this.#sorted.delete(plural);
    else if (after) this.#sorted.get(plural)?.set(key, after);
    else this.#sorted.get(plural)?.delete(key);
    this.#log.push(change);
    this.onCommit?.(change);
    this.#watches.get(plural)?.forEach((relay) => relay(change));
    this.#watches.get(key)?.forEach((relay) => relay(change));
    if (
      after?.metadata.deletionTimestamp &&
      plural === 'namespaces' &&
      !before.metadata.deletionTimestamp
    )
      this.clock.after(this.collectorDelayMs(), () => this.#empty(after.metadata.name));
    for (const { uid } of after?.metadata.ownerReferences ?? []) addTo(this.#dependents, uid, key);
    for (const suspect of after ? [key] : (this.#dependents.get(before.metadata.uid) ?? [])) {
      if (!this.#isOrphan(suspect)) continue;
      this.clock.after(this.collectorDelayMs(), () => {
        if (this.#isOrphan(suspect)) this.#commit(suspect, undefined);
      });
    }
  }

  #isOrphan(key: string) {
    const { ownerReferences, namespace } = this.objects.get(key)?.metadata ?? {};
    return ownerReferences?.every(
      ({ kind, name, uid }) =>
        this.get(`${kind.toLowerCase()}s`, name, kind === 'Namespace' ? '' : namespace)?.metadata
          .uid !== uid,
    );
  }
}
