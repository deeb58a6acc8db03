// What a request to the API server does to an object: its target, and the metadata in its body.

import * as v from 'valibot';
import { ApiError, messageOf } from '../../../shared/kube/errors.js';
import type { Relayed } from '../../../shared/kube/http/relay.js';
import {
  isMap,
  withMetadata,
  type Metadata,
  type OwnerReference,
} from '../../../shared/kube/objects.js';
import { appendOwners, decodeMetadata } from '../../../shared/kube/protobuf.js';
import { escapeJson } from '../../../shared/text/escape.js';
import { formatManifests } from '../../output/objects.js';
import { isJson, parseManifests } from './manifests.js';

export const APPLY_PATCH = 'application/apply-patch+yaml';

/** A collection or one object, and no subresource. */
const OBJECT_PATH =
  /^\/(?:api|apis\/(?<group>[^/]+))\/(?<version>[^/]+)(?:\/namespaces\/(?<namespace>[^/]+))?\/(?<plural>[^/]+)(?:\/(?<name>[^/]+))?\/?$/;
/** These have the shape of a collection in the Namespace. */
const NAMESPACE_SUBRESOURCE = /^\/api\/v1\/namespaces\/[^/]+\/(status|finalize)\/?$/;

/** No more than we rely on. The API server checks the rest. */
const METADATA = v.looseObject({
  name: v.nullish(v.string()),
  ownerReferences: v.nullish(v.array(v.looseObject({}))),
});

export interface RequestTarget {
  /** `compare`: "kubectl apply" reads the object, and then writes it only if it differs. */
  readonly action: 'write' | 'delete' | 'compare';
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

function actionOf(
  { method, headers }: Relayed,
  isNamed: boolean,
): RequestTarget['action'] | undefined {
  if (method === 'POST') return 'write';
  if (!isNamed) return undefined;
  if (method === 'PUT' || method === 'PATCH') return 'write';
  if (method === 'DELETE') return 'delete';
  return headers['kubectl-command'] === 'kubectl apply' ? 'compare' : undefined;
}

/** Undefined if the request has no bearing on who owns an object. */
export function requestTargetOf(request: Relayed): RequestTarget | undefined {
  const { path, query } = request;
  const parts = OBJECT_PATH.exec(path)?.groups;
  if (!parts || NAMESPACE_SUBRESOURCE.test(path) || query.has('dryRun')) return undefined;
  const { group = '', version, namespace, plural, name } = parts;
  const action = actionOf(request, name !== undefined);
  const resource = `${plural}.${version}.${group}`;
  return action && { action, resource, namespace, name: name && decodeURIComponent(name) };
}

/** Where the map under the top-level key `metadata` begins and ends, in valid JSON. */
function metadataSpan(json: string): { start: number; end: number } {
  const span = { start: 0, end: 0 };
  let depth = 0;
  let stringStart: number | undefined;
  let isMetadata = false;
  for (const { 0: token, index } of json.matchAll(/\\.|["{}[\]]/g)) {
    if (stringStart !== undefined) {
      if (token !== '"') continue;
      if (depth === 1) isMetadata = JSON.parse(json.slice(stringStart, index + 1)) === 'metadata';
      stringStart = undefined;
    } else if (token === '"') stringStart = index;
    else if (token === '{' || token === '[') {
      if (++depth === 2 && isMetadata) span.start = index;
    } else if (--depth === 1 && isMetadata) span.end = index + 1;
  }
  return span;
}

function ownersWith(
  { ownerReferences }: Partial<Metadata>,
  added: readonly OwnerReference[],
): Pick<Metadata, 'ownerReferences'> {
  return { ownerReferences: [...(ownerReferences ?? []), ...added] };
}

/** All but the metadata is passed on byte for byte, so no number is rounded and nothing grows. */
function decodeJson(body: Buffer): WriteBody {
  // It gives one character for each byte.
  const { start, end } = metadataSpan(body.toString('latin1'));
  if (start === end) return { metadata: {} };
  const parsed: unknown = JSON.parse(body.toString('utf8', start, end));
  const metadata = v.parse(METADATA, parsed) as Partial<Metadata>;
  const withOwners = (added: readonly OwnerReference[]): Buffer => {
    // The API server reads an apply as YAML, which takes no control character unless it is escaped.
    const text = escapeJson(JSON.stringify({ ...metadata, ...ownersWith(metadata, added) }));
    return Buffer.concat([body.subarray(0, start), Buffer.from(text), body.subarray(end)]);
  };
  return { metadata, withOwners };
}

function decodeYaml(body: Buffer): WriteBody {
  const [object] = parseManifests(body, 'the request');
  if (!object) throw new Error('the request holds no object');
  const withOwners = (added: readonly OwnerReference[]): Buffer =>
    Buffer.from(
      formatManifests('yaml', [withMetadata(object, ownersWith(object.metadata, added))]),
    );
  return { metadata: object.metadata, withOwners };
}

function decodeBody({ method, contentType, body }: Relayed): WriteBody {
  if (contentType === 'application/vnd.kubernetes.protobuf')
    return { metadata: decodeMetadata(body), withOwners: (added) => appendOwners(body, added) };
  if (method === 'PATCH' && contentType !== APPLY_PATCH) {
    const patch: unknown = JSON.parse(body.toString());
    const { annotations, labels } = (isMap(patch) && isMap(patch.metadata) && patch.metadata) || {};
    return { metadata: { annotations, labels } as Partial<Metadata> };
  }
  if (isJson(body.toString())) return decodeJson(body);
  if (contentType.endsWith('yaml')) return decodeYaml(body);
  throw new Error('the request is not JSON');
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
