// What a request to the API server writes: its target, and the metadata in its body.

import { ApiError, messageOf } from '../../../shared/kube/errors.js';
import type { Relayed } from '../../../shared/kube/http/relay.js';
import {
  isMap,
  withMetadata,
  type Metadata,
  type OwnerReference,
} from '../../../shared/kube/objects.js';
import { appendOwners, decodeMetadata } from '../../../shared/kube/protobuf.js';
import { formatManifests } from '../../output/objects.js';
import { parseManifests } from './manifests.js';

export const APPLY_PATCH = 'application/apply-patch+yaml';

/** A collection or one object, and no subresource. */
const OBJECT_PATH =
  /^\/(?:api|apis\/(?<group>[^/]+))\/(?<version>[^/]+)(?:\/namespaces\/(?<namespace>[^/]+))?\/(?<plural>[^/]+)(?:\/(?<name>[^/]+))?\/?$/;

export interface WriteTarget {
  /** As `deployments.v1.apps`. */
  readonly resource: string;
  readonly namespace: string | undefined;
  /** Undefined for a POST. */
  readonly name: string | undefined;
}

export interface WriteBody {
  readonly metadata: Partial<Metadata>;
  /** Undefined for a patch, which leaves the owners as they are. */
  readonly withOwners?: (added: readonly OwnerReference[]) => Buffer;
}

/** Undefined if the request stores no object. */
export function writeTargetOf({ method, path, query }: Relayed): WriteTarget | undefined {
  const parts = OBJECT_PATH.exec(path)?.groups;
  if (!parts || !['POST', 'PUT', 'PATCH'].includes(method) || query.has('dryRun')) return undefined;
  const { group = '', version, namespace, plural, name } = parts;
  const resource = `${plural}.${version}.${group}`;
  return { resource, namespace, name: name && decodeURIComponent(name) };
}

function decodeBody({ method, contentType, body }: Relayed): WriteBody {
  if (contentType === 'application/vnd.kubernetes.protobuf')
    return { metadata: decodeMetadata(body), withOwners: (added) => appendOwners(body, added) };
  if (method === 'PATCH' && contentType !== APPLY_PATCH) {
    const patch: unknown = JSON.parse(body.toString());
    const { annotations, labels } = (isMap(patch) && isMap(patch.metadata) && patch.metadata) || {};
    return { metadata: { annotations, labels } as Partial<Metadata> };
  }
  const [object] = parseManifests(body, 'the request');
  if (!object) throw new Error('the request holds no object');
  const withOwners = (added: readonly OwnerReference[]): Buffer => {
    const ownerReferences = [...(object.metadata.ownerReferences ?? []), ...added];
    return Buffer.from(formatManifests('json', [withMetadata(object, { ownerReferences })]));
  };
  return { metadata: object.metadata, withOwners };
}

export function bodyOf(request: Relayed): WriteBody {
  // Go then falls back to JSON.
  if (request.contentType.endsWith('cbor')) throw new ApiError(415, 'send JSON in place of CBOR');
  try {
    return decodeBody(request);
  } catch (error) {
    throw new ApiError(400, messageOf(error));
  }
}
