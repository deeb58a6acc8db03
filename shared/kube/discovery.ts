import { quote } from '../lease/input-error.js';
import type { KubeObject } from '../lease/objects.js';
import type { Client } from './client.js';
import { ApiError } from './errors.js';
import type { ResourceType } from './resource.js';

/** One request a root describes every resource. Served by default since Kubernetes 1.30. */
const AGGREGATED = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList';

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
  /** What may follow the first dot: the group, or the version and the group. */
  readonly qualifiers: readonly string[];
  readonly names: readonly (string | undefined)[];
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
      qualifiers: ['', group, `${version}.${group}`],
      names: [resource, singularResource, responseKind?.kind.toLowerCase(), ...shortNames],
    })),
  );
}

async function findType(client: Client, text: string): Promise<Candidate> {
  const [name = '', ...rest] = text.toLowerCase().split('.');
  for (const path of ['/api', '/apis']) {
    const { items = [] } = await client.transport.json<{ items?: DiscoveredGroup[] }>({
      method: 'GET',
      path,
      accept: AGGREGATED,
    });
    const found = items
      .flatMap(candidatesIn)
      .find((type) => type.names.includes(name) && type.qualifiers.includes(rest.join('.')));
    if (found) return found;
  }
  throw new ApiError(404, `the server doesn't have a resource type ${quote(text)}`);
}

/** Reads an object's metadata, with its kind written as kubectl takes it: `deploy`, `jobs.batch`. */
export async function findObject(
  client: Client,
  namespace: string,
  kindText: string,
  name: string,
): Promise<Required<KubeObject>> {
  const type = await findType(client, kindText);
  const { metadata } = await client
    .resource(type, type.namespaced ? namespace : undefined)
    .get(name);
  return { apiVersion: type.apiVersion, kind: type.kind, metadata };
}
