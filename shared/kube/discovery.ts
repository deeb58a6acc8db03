import type { V1APIGroupList, V1APIResourceList, V1APIVersions } from '@kubernetes/client-node';
import { InputError, quote } from '../text/input-error.js';
import type { KubeClient } from './client.js';
import { ApiError } from './errors.js';
import type { Call } from './http/transport.js';
import type { KubeObject } from './objects.js';
import type { ResourceType } from './resource.js';

/** One request a root describes every resource. Served by default since Kubernetes 1.30. */
const AGGREGATED = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList';

const ROOTS = ['/api', '/apis'];

/** The client library has no model of aggregated discovery. */
interface DiscoveredGroup {
  readonly metadata?: { readonly name?: string };
  /** The preferred version is first. */
  readonly versions?: readonly {
    readonly version: string;
    readonly resources?: readonly {
      readonly resource: string;
      readonly singularResource?: string;
      readonly shortNames?: readonly string[];
      readonly categories?: readonly string[];
      readonly verbs?: readonly string[];
      readonly scope: 'Namespaced' | 'Cluster';
      readonly responseKind?: { readonly kind: string };
    }[];
  }[];
}

export interface DiscoveredType extends ResourceType {
  readonly verbs: readonly string[];
  readonly namespaced: boolean;
  readonly qualifiers: readonly string[];
  /** The plural and the singular. */
  readonly names: readonly (string | undefined)[];
  readonly shortNames: readonly string[];
  readonly categories: readonly string[];
}

export class UnknownKind extends ApiError {}

/** What may follow the first dot: the group, or the version and the group. */
function qualifiersOf(group: string, version: string): string[] {
  return ['', group, `${version}.${group}`];
}

function candidatesIn({ metadata, versions = [] }: DiscoveredGroup): DiscoveredType[] {
  const group = metadata?.name ?? '';
  return versions.flatMap(({ version, resources = [] }) =>
    resources.map(
      ({
        resource,
        singularResource,
        shortNames = [],
        verbs = [],
        categories = [],
        scope,
        responseKind,
      }) => ({
        verbs,
        categories,
        apiVersion: group ? `${group}/${version}` : version,
        kind: responseKind?.kind ?? '',
        plural: resource,
        metadataOnly: true,
        namespaced: scope === 'Namespaced',
        qualifiers: qualifiersOf(group, version),
        names: [resource, singularResource],
        shortNames,
      }),
    ),
  );
}

/** `items` in the aggregated form. In the old one, `versions` under /api and `groups` under /apis. */
type Root = Partial<V1APIVersions & V1APIGroupList & { items: DiscoveredGroup[] }>;
type ResourceList = Partial<V1APIResourceList>;

/** In the old form, each version of each group takes a request of its own. */
async function readVersion(
  client: KubeClient,
  group: string,
  version: string,
  call: Call | undefined,
): Promise<DiscoveredGroup> {
  const path = [...(group ? ['apis', group] : ['api']), version].map(encodeURIComponent).join('/');
  const list = await client
    .json<ResourceList>({ ...call, method: 'GET', path: `/${path}` })
    .catch((error: unknown): ResourceList => {
      // Like kubectl, go on without a group whose own server is down.
      if (group && error instanceof ApiError) return {};
      throw error;
    });
  const resources = (list.resources ?? [])
    .filter(({ name }) => !name.includes('/'))
    .map(({ name, singularName, shortNames, verbs, categories, namespaced, kind }) => ({
      verbs,
      categories,
      resource: name,
      singularResource: singularName,
      shortNames,
      scope: namespaced ? ('Namespaced' as const) : ('Cluster' as const),
      responseKind: { kind },
    }));
  return { metadata: { name: group }, versions: [{ version, resources }] };
}

/** The groups in the server's order, each with its preferred version first. */
async function* groupsUnder(
  client: KubeClient,
  root: Root,
  qualifier: string,
  call: Call | undefined,
): AsyncGenerator<DiscoveredGroup> {
  yield* root.items ?? [];
  const core = (root.versions ?? []).map((version) => ['', version] as const);
  const named = (root.groups ?? []).flatMap(({ name, versions = [], preferredVersion }) => {
    const ordered = [preferredVersion ?? [], versions].flat().map(({ version }) => version);
    return [...new Set(ordered)].map((version) => [name, version] as const);
  });
  for (const [group, version] of [...core, ...named]) {
    if (qualifiersOf(group, version).includes(qualifier))
      yield readVersion(client, group, version, call);
  }
}

/** A kind as kubectl prints it, and as `Discovery` takes it: `deployment.apps`, `secret`. */
export function kindOf({
  apiVersion = '',
  kind = '',
}: Pick<KubeObject, 'apiVersion' | 'kind'>): string {
  const group = apiVersion.includes('/') ? `.${apiVersion.split('/')[0]}` : '';
  return kind.toLowerCase() + group;
}

/** Each kind once, in its preferred version. */
function preferred(types: readonly DiscoveredType[]): DiscoveredType[] {
  const byKind = new Map<string, DiscoveredType>();
  for (const type of types) if (!byKind.has(kindOf(type))) byKind.set(kindOf(type), type);
  return [...byKind.values()];
}

/** kubectl takes the first of several and warns, but here a wrong guess can delete something. */
function byShortName(types: readonly DiscoveredType[], name: string): DiscoveredType | undefined {
  const matches = preferred(types.filter(({ shortNames }) => shortNames.includes(name)));
  if (matches.length < 2) return matches[0];
  const choices = matches.map((type) => kindOf({ ...type, kind: type.plural })).join(' or ');
  throw new InputError(`the short name ${quote(name)} is ambiguous: write ${choices}`);
}

/** The kinds that the server has. It asks once, so it is for one command, not for a loop. */
export class Discovery {
  readonly #replies = new Map<string, Promise<unknown>>();

  constructor(
    private readonly client: KubeClient,
    private readonly call?: Call,
  ) {}

  /**
   * `text` is written as kubectl takes it: `deploy`, `jobs.batch`. As there, a plural or singular in
   * any group comes first, then a short name, which is in lower case, and then a kind.
   */
  lookUp(text: string): Promise<DiscoveredType | undefined> {
    return this.#once(`text ${text}`, async () => {
      const [given = '', ...rest] = text.split('.');
      const name = given.toLowerCase();
      const others: DiscoveredType[] = [];
      for await (const type of this.#types(rest.join('.').toLowerCase())) {
        if (type.names.includes(name)) return type;
        others.push(type);
      }
      const byKind = others.find(({ kind }) => kind.toLowerCase() === name);
      return byShortName(others, given) ?? byKind ?? byShortName(others, name);
    });
  }

  async find(text: string): Promise<DiscoveredType> {
    const type = await this.lookUp(text);
    if (type) return type;
    throw new UnknownKind(404, `the server doesn't have a resource type ${quote(text)}`);
  }

  /** As `find`, but a category such as `all` comes first, as in kubectl. */
  async expand(text: string): Promise<DiscoveredType[]> {
    const members = (await this.all()).filter(({ categories }) => categories.includes(text));
    return members.length > 0 ? members : [await this.find(text)];
  }

  /** For a manifest or an owner reference, whose kind and group are exact. */
  lookUpExactly(
    object: Pick<KubeObject, 'apiVersion' | 'kind'>,
  ): Promise<DiscoveredType | undefined> {
    const kind = kindOf(object);
    return this.#once(`kind ${kind}`, async () => {
      for await (const type of this.#types(kind.split('.').slice(1).join('.')))
        if (kindOf(type) === kind) return type;
      return undefined;
    });
  }

  async findExactly(object: Pick<KubeObject, 'apiVersion' | 'kind'>): Promise<DiscoveredType> {
    const type = await this.lookUpExactly(object);
    if (type) return type;
    throw new UnknownKind(
      404,
      `the server has no kind ${quote(object.kind ?? '')} in ${quote(object.apiVersion ?? '')}`,
    );
  }

  /** Each kind once, in its preferred version. */
  async all(): Promise<DiscoveredType[]> {
    const types: DiscoveredType[] = [];
    await Promise.all(ROOTS.map((path) => this.#root(path)));
    for await (const type of this.#types('')) types.push(type);
    return preferred(types);
  }

  /** Concurrent callers share one answer. A failure is not kept. */
  #once<T>(key: string, ask: () => Promise<T>): Promise<T> {
    let reply = this.#replies.get(key) as Promise<T> | undefined;
    if (!reply) {
      this.#replies.set(key, (reply = ask()));
      reply.catch(() => this.#replies.delete(key));
    }
    return reply;
  }

  #root(path: string): Promise<Root> {
    const accept = `${AGGREGATED},application/json`;
    return this.#once(path, () => this.client.json({ ...this.call, method: 'GET', path, accept }));
  }

  async *#types(qualifier: string): AsyncGenerator<DiscoveredType> {
    const { client, call } = this;
    for (const path of ROOTS) {
      for await (const group of groupsUnder(client, await this.#root(path), qualifier, call))
        yield* candidatesIn(group).filter(({ qualifiers }) => qualifiers.includes(qualifier));
    }
  }
}

/** Reads an object's metadata, with its kind written as kubectl takes it: `deploy`, `jobs.batch`. */
export async function findObject(
  client: KubeClient,
  namespace: string,
  kindText: string,
  name: string,
  call?: Call,
): Promise<Required<KubeObject>> {
  const type = await new Discovery(client, call).find(kindText);
  const { metadata } = await client
    .resource(type, type.namespaced ? namespace : undefined)
    .get(name, call);
  return { apiVersion: type.apiVersion, kind: type.kind, metadata };
}
