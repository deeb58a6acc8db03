import { FIELD_MANAGER } from '../product.js';
import type { Clock } from '../time/clock.js';
import { hasStatus, OversizedReply } from './errors.js';
import type { Call, Request } from './http/transport.js';
import type { KubeObject } from './objects.js';

/** kubectl's page size. */
const PAGE_SIZE = 500;
const PAGE_SHRINK = 8;

export interface ResourceType {
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;
  /** Ask for the metadata alone, which is a small part of a Pod. */
  readonly metadataOnly?: boolean;
  /** Have Kubernetes delete an object's dependents first, and not once the object has gone. */
  readonly propagationPolicy?: 'Foreground';
}

export interface Selection {
  readonly labelSelector?: string | undefined;
  readonly fieldSelector?: string | undefined;
  /** Read no more than this many. */
  readonly limit?: number | undefined;
}

export interface Page<T> {
  readonly items: readonly T[];
  readonly resourceVersion: string;
  /** The selection's `limit` has left some out. */
  readonly isCut?: boolean;
}

export interface Removal extends Call {
  readonly gracePeriodSeconds?: number | undefined;
}

interface WireList<T> {
  readonly items?: readonly T[] | null;
  readonly metadata?: {
    readonly resourceVersion?: string;
    readonly continue?: string;
    readonly remainingItemCount?: number;
  };
}

function apiRoot(apiVersion: string): string {
  const path = apiVersion.split('/').map(encodeURIComponent).join('/');
  return apiVersion.includes('/') ? `/apis/${path}` : `/api/${path}`;
}

export function byName(name: string): Selection {
  return { fieldSelector: `metadata.name=${name}` };
}

/** What a Resource needs of the client that made it. */
export interface Requester {
  readonly clock: Clock;
  readonly dryRun: boolean;
  send(request: Request): Promise<string>;
  json<T>(request: Request): Promise<T>;
  notKubernetes(what: string): Error;
}

/** One kind of object in one namespace, or in all of them. */
export class Resource<T extends KubeObject> {
  /** How many objects a list asks for at a time. 0 is all of them. */
  pageSize = PAGE_SIZE;
  /** A longer page is asked for again with fewer objects, down to one. */
  maxPageBytes: number | undefined;

  constructor(
    readonly client: Requester,
    readonly type: ResourceType,
    readonly namespace: string | undefined,
  ) {}

  path(name?: string): string {
    const scope = this.namespace ? `/namespaces/${encodeURIComponent(this.namespace)}` : '';
    const tail = name === undefined ? '' : `/${encodeURIComponent(name)}`;
    return `${apiRoot(this.type.apiVersion)}${scope}/${encodeURIComponent(this.type.plural)}${tail}`;
  }

  accept(suffix: '' | 'List' = ''): string | undefined {
    if (!this.type.metadataOnly) return undefined;
    return `application/json;as=PartialObjectMetadata${suffix};g=meta.k8s.io;v=v1,application/json`;
  }

  /** Throws the server's own "not found". */
  get(name: string, call?: Call): Promise<T> {
    return this.#object({ ...call, method: 'GET', path: this.path(name) });
  }

  async find(name: string, call?: Call): Promise<T | undefined> {
    try {
      return await this.get(name, call);
    } catch (error) {
      // A 404 that names no kind is from something other than the API, and says nothing of this.
      if (hasStatus(error, 404) && error.kind !== undefined) return undefined;
      throw error;
    }
  }

  /** The pages of one consistent list. The next is fetched while the caller works on this one. */
  async *pages(selection: Selection, call?: Call): AsyncGenerator<Page<T>> {
    let limit = selection.limit ?? this.pageSize;
    const read = async (token: string | undefined): Promise<WireList<T>> => {
      const path = this.path();
      const accept = this.accept('List');
      for (; ; limit = Math.ceil(limit / PAGE_SHRINK)) {
        const query = { ...selection, limit, continue: token };
        const maxBytes = limit > 1 ? this.maxPageBytes : undefined;
        try {
          const request = { ...call, method: 'GET', path, query, accept, maxBytes } as const;
          const page = await this.client.json<WireList<T>>(request);
          limit = Math.min(2 * limit, this.pageSize);
          return page;
        } catch (error) {
          if (!(error instanceof OversizedReply)) throw error;
        }
      }
    };
    const fetchPage = (token?: string): Promise<WireList<T>> => {
      const page = read(token);
      // The caller may stop before it awaits this page.
      page.catch(() => undefined);
      return page;
    };
    const { apiVersion, kind } = this.type;
    for (let next: Promise<WireList<T>> | undefined = fetchPage(); next;) {
      const { items, metadata }: WireList<T> = await next;
      if (!metadata) throw this.client.notKubernetes(`sent no ${this.type.kind}`);
      next = metadata.continue && !selection.limit ? fetchPage(metadata.continue) : undefined;
      yield {
        items: (items ?? []).map((item) => ({ apiVersion, kind, ...item })),
        resourceVersion: metadata.resourceVersion ?? '',
        isCut: Boolean(metadata.continue && !next),
      };
    }
  }

  async list(selection: Selection, call?: Call): Promise<Page<T>> {
    const items: T[] = [];
    let resourceVersion = '';
    for await (const page of this.pages(selection, call)) {
      items.push(...page.items);
      resourceVersion = page.resourceVersion;
    }
    return { items, resourceVersion };
  }

  /**
   * How many there are. It asks for a table, which is a small part of the objects. Past the `limit`
   * the server counts only if there is no selector, and otherwise this gives Infinity.
   */
  async count(selection: Selection, call?: Call): Promise<number> {
    const { rows, items, metadata } = await this.client.json<
      WireList<T> & { rows?: unknown[] | null }
    >({
      ...call,
      method: 'GET',
      path: this.path(),
      query: { ...selection, includeObject: 'None' },
      accept: 'application/json;as=Table;g=meta.k8s.io;v=v1,application/json',
    });
    const rest = metadata?.continue ? (metadata.remainingItemCount ?? Infinity) : 0;
    return (rows ?? items ?? []).length + rest;
  }

  /**
   * Creates an object that has no UID. Replaces one that has, on condition of its UID and
   * resourceVersion: without the UID, a stale write would bring a deleted object back.
   */
  save(object: T, call?: Call): Promise<T> {
    const { uid, name } = object.metadata;
    return this.#write(uid ? 'PUT' : 'POST', uid ? name : undefined, object, call);
  }

  /** A strategic merge patch. A UID or resourceVersion in it is a precondition. */
  patch(name: string, changes: object, call?: Call): Promise<T> {
    const contentType = 'application/strategic-merge-patch+json';
    return this.#write('PATCH', name, changes, { ...call, contentType });
  }

  /** A JSON merge patch, which custom resources take too. It replaces a list whole. */
  mergePatch(name: string, changes: object): Promise<T> {
    return this.#write('PATCH', name, changes, { contentType: 'application/merge-patch+json' });
  }

  async delete(object: KubeObject, removal?: Removal): Promise<void> {
    const path = this.path(object.metadata.name);
    const body = this.#deleteOptions(object, removal);
    await this.client.send({ ...removal, method: 'DELETE', path, body });
  }

  /** Deletes a pod if its disruption budgets allow, and fails with 429 if they don't. */
  async evict(pod: KubeObject, removal?: Removal): Promise<void> {
    const { name, namespace } = pod.metadata;
    const body = {
      apiVersion: 'policy/v1',
      kind: 'Eviction',
      metadata: { name, namespace },
      deleteOptions: this.#deleteOptions(pod, removal),
    };
    const path = `${this.path(name)}/eviction`;
    await this.client.send({ ...removal, method: 'POST', path, body });
  }

  #deleteOptions({ metadata: { uid, resourceVersion } }: KubeObject, removal?: Removal): object {
    return {
      preconditions: { uid, resourceVersion },
      gracePeriodSeconds: removal?.gracePeriodSeconds,
      propagationPolicy: this.type.propagationPolicy,
      dryRun: this.client.dryRun ? ['All'] : undefined,
    };
  }

  #write(
    method: Request['method'],
    name: string | undefined,
    body: object,
    call: Partial<Request> | undefined,
  ): Promise<T> {
    const query = { fieldManager: FIELD_MANAGER, dryRun: this.client.dryRun ? 'All' : undefined };
    return this.#object({ ...call, method, path: this.path(name), query, body });
  }

  async #object(request: Request): Promise<T> {
    const object = await this.client
      .json<T | null>({ ...request, accept: this.accept() })
      .catch((error: unknown) => {
        // The wrong namespace is the usual cause, and the server's words leave it out.
        if (
          this.namespace &&
          hasStatus(error, 404) &&
          (error.kind ?? 'namespaces') !== 'namespaces'
        )
          error.message += ` in namespace ${this.namespace}`;
        throw error;
      });
    if (!object?.metadata) throw this.client.notKubernetes(`sent no ${this.type.kind}`);
    return object;
  }
}
