import type { V1APIGroupList, V1APIResourceList, V1APIVersions } from '@kubernetes/client-node';
import { quote } from '../text/input-error.js';
import type { KubeClient } from './client.js';
import { ApiError } from './errors.js';
import type { Call } from './http/transport.js';
import type { KubeObject } from './objects.js';
import type { ResourceType } from './resource.js';

/** One request a root describes every resource. Served by default since Kubernetes 1.30. */
const AGGREGATED = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList';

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
      readonly scope: 'Namespaced' | 'Cluster';
      readonly responseKind?: { readonly kind: string };
    }[];
  }[];
}

interface Candidate extends ResourceType {
  readonly namespaced: boolean;
  readonly qualifiers: readonly string[];
  readonly names: readonly (string | undefined)[];
}

/** What may follow the first dot: the group, or the version and the group. */
function qualifiersOf(group: string, version: string): string[] {
  return ['', group, `${version}.${group}`];
}

function candidatesIn({ metadata, versions = [] }: DiscoveredGroup): Candidate[] {
  const group = metadata?.name ?? '';
  return versions.flatMap(({ version, resources = [] }) =>
    resources.map(({ resource, singularResource, shortNames = [], scope, responseKind }) => ({
      apiVersion: group ? `${group}/${version}` : version,
      kind: responseKind?.kind ?? '',
      plural: resource,
      metadataOnly: true,
      namespaced: scope === 'Namespaced',
      qualifiers: qualifiersOf(group, version),
      names: [resource, singularResource, responseKind?.kind.toLowerCase(), ...shortNames],
    })),
  );
}

/** What `/api` or `/apis` answers: `items` if it is aggregated, or else one of the old forms. */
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
    .map(({ name, singularName, shortNames, namespaced, kind }) => ({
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
  path: string,
  qualifier: string,
  call: Call | undefined,
): AsyncGenerator<DiscoveredGroup> {
  const accept = `${AGGREGATED},application/json`;
  const root = await client.json<Root>({ ...call, method: 'GET', path, accept });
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

async function findType(client: KubeClient, text: string, call?: Call): Promise<Candidate> {
  const [name = '', ...rest] = text.toLowerCase().split('.');
  const qualifier = rest.join('.');
  for (const path of ['/api', '/apis']) {
    for await (const group of groupsUnder(client, path, qualifier, call)) {
      const found = candidatesIn(group).find(
        (type) => type.names.includes(name) && type.qualifiers.includes(qualifier),
      );
      if (found) return found;
    }
  }
  throw new ApiError(404, `the server doesn't have a resource type ${quote(text)}`);
}

/** Reads an object's metadata, with its kind written as kubectl takes it: `deploy`, `jobs.batch`. */
export async function findObject(
  client: KubeClient,
  namespace: string,
  kindText: string,
  name: string,
  call?: Call,
): Promise<Required<KubeObject>> {
  const type = await findType(client, kindText, call);
  const { metadata } = await client
    .resource(type, type.namespaced ? namespace : undefined)
    .get(name, call);
  return { apiVersion: type.apiVersion, kind: type.kind, metadata };
}
