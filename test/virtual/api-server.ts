// A small model of the API server, for tests on virtual time. It never replaces a real test.

import { ApiError } from '../../shared/kube/errors.js';
import { withMetadata } from '../../shared/kube/objects.js';
import type { Clock } from '../../shared/time/clock.js';

const PATH =
  /^\/apis?(?:\/[^/]+)?\/v1(?:\/namespaces\/([^/]+)(?=\/))?\/([^/]+)(?:\/([^/]+))?(\/eviction)?$/;

function matches({ metadata }, { labelSelector = '', fieldSelector = '' }) {
  const all = (selector: string, valueOf) =>
    selector
      .split(',')
      .filter(Boolean)
      .every((text) => {
        const [, not, key, operator, wanted] = /^(!?)([^!=]+)(!?=)?(.*)$/.exec(text)!;
        const value = valueOf(key);
        return operator
          ? (value === wanted) === (operator === '=')
          : (value === undefined) === Boolean(not);
      });
  return (
    all(labelSelector, (key) => metadata.labels?.[key]) &&
    all(fieldSelector, (key) => metadata[key.replace('metadata.', '')])
  );
}

export class ModelApiServer {
  /** By `plural/namespace/name`. */
  objects = new Map();
  #revision = 1;
  #log = [];
  readonly #watches = new Set<(change) => void>();

  constructor(private readonly clock: Clock) {}

  get(plural: string, name: string, namespace = 'ns') {
    return this.objects.get(`${plural}/${namespace}/${name}`);
  }

  /** Returns a function that brings etcd back to this moment. */
  snapshot() {
    const state = [new Map(this.objects), this.#revision, [...this.#log]] as const;
    return () => void ([this.objects, this.#revision, this.#log] = state);
  }

  /** Returns the reply, or throws an ApiError. */
  handle({ method, path, query = {}, body }) {
    const time = new Date(this.clock.wallMs()).toISOString().replace(/\.\d+/, '');
    if (path.endsWith('/selfsubjectreviews')) return { metadata: { creationTimestamp: time } };
    const [, namespace = '', plural, name = body?.metadata?.name, eviction] = PATH.exec(path)!;
    if (method === 'GET' && !name) {
      const inScope = ([key, object]) => this.#selects(key, object, path, query);
      const items = [...this.objects].filter(inScope).map(([, object]) => object);
      return { items, metadata: { resourceVersion: String(this.#revision) } };
    }
    const key = `${plural}/${namespace}/${name}`;
    const current = this.objects.get(key);
    const creates = method === 'POST' && !eviction;
    if (creates && current) throw new ApiError(409, `${key} already exists`, plural);
    if (!creates && !current)
      throw new ApiError(method === 'PUT' ? 409 : 404, `${key} not found`, plural);
    if (method === 'GET') return current;
    const wanted = (body.deleteOptions ?? body).preconditions ?? body.metadata;
    if (
      current &&
      ['uid', 'resourceVersion'].some((id) => wanted[id] && wanted[id] !== current.metadata[id])
    ) {
      throw new ApiError(409, `${key} has been modified`, plural);
    }
    if (method === 'DELETE' || eviction) return this.#commit(key, undefined);
    const fieldsV1 = { 'f:spec': { 'f:renewTime': {} } };
    const metadata = {
      uid: `uid-${this.#revision}`,
      creationTimestamp: time,
      ...body.metadata,
      namespace: namespace || undefined,
      resourceVersion: String(this.#revision + 1),
      managedFields: [{ manager: query.fieldManager, time, fieldsV1 }],
    };
    return this.#commit(key, JSON.parse(JSON.stringify({ ...body, metadata })));
  }

  /** Sends events until the returned function is called. */
  watch({ path, query }, send: (event) => void) {
    const relay = ({ key, before, after, revision }) => {
      if (revision <= Number(query.resourceVersion)) return;
      const [was, is] = [before, after].map(
        (object) => object && this.#selects(key, object, path, query),
      );
      if (is) send({ type: was ? 'MODIFIED' : 'ADDED', object: after });
      else if (was)
        send({
          type: 'DELETED',
          object: withMetadata(before, { resourceVersion: String(revision) }),
        });
    };
    this.#log.forEach(relay);
    this.#watches.add(relay);
    return () => void this.#watches.delete(relay);
  }

  #selects(key: string, object, path: string, query) {
    const [, namespace, plural] = PATH.exec(path)!;
    return (
      key.startsWith(namespace ? `${plural}/${namespace}/` : `${plural}/`) && matches(object, query)
    );
  }

  #commit(key: string, after) {
    const change = { key, before: this.objects.get(key), after, revision: ++this.#revision };
    if (after) this.objects.set(key, after);
    else this.objects.delete(key);
    this.#log.push(change);
    for (const relay of this.#watches) relay(change);
    const isOrphaned = ({ metadata }) =>
      metadata.ownerReferences?.[0]?.uid === change.before.metadata.uid;
    for (const [other, object] of after ? [] : this.objects)
      if (isOrphaned(object)) this.#commit(other, undefined);
    return after ?? {};
  }
}
