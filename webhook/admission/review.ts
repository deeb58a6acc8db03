// The wire form of an AdmissionReview, and the check that a body is one.

import type { Lease } from '../../shared/lease/lease.js';
import { PRODUCT } from '../../shared/product.js';

const API_VERSION = 'admission.k8s.io/v1';
const KIND = 'AdmissionReview';

export interface AdmissionRequest {
  readonly uid: string;
  readonly namespace: string;
  readonly dryRun: boolean;
  /** The plugin or the library sent it. */
  readonly isOurs: boolean;
  /** Undefined unless the request creates a Lease that has a name. */
  readonly lease: Lease | undefined;
}

export interface PatchOperation {
  readonly op: 'add';
  readonly path: string;
  readonly value: unknown;
}

/** There is no way to say no: the webhook never denies. */
export interface Answer {
  readonly patch?: readonly PatchOperation[];
  readonly warnings?: readonly string[];
}

function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Admission comes before validation, so the name may be missing, as with `generateName`. */
function isNamedLease(object: unknown): object is Lease {
  if (!isRecord(object) || object.kind !== 'Lease' || !isRecord(object.metadata)) return false;
  const { name, labels, ownerReferences: owners } = object.metadata;
  return (
    typeof name === 'string' &&
    isRecord(labels ?? {}) &&
    (Array.isArray(owners) ? owners.every(isRecord) : (owners ?? null) === null)
  );
}

/** Undefined if `body` is not an AdmissionReview that holds a request. */
export function parseReview(body: string): AdmissionRequest | undefined {
  let review: unknown;
  try {
    review = JSON.parse(body);
  } catch {
    return undefined;
  }
  if (!isRecord(review) || review.apiVersion !== API_VERSION || review.kind !== KIND) {
    return undefined;
  }
  if (!isRecord(review.request)) return undefined;
  const { uid, namespace, dryRun, operation, object, options } = review.request;
  if (typeof uid !== 'string' || uid === '') return undefined;
  return {
    uid,
    namespace: typeof namespace === 'string' ? namespace : '',
    dryRun: dryRun === true,
    isOurs: isRecord(options) && options.fieldManager === PRODUCT,
    lease: operation === 'CREATE' && isNamedLease(object) ? object : undefined,
  };
}

export function formatReview(uid: string, { patch = [], warnings = [] }: Answer): string {
  const response = {
    uid,
    allowed: true,
    ...(patch.length > 0 && {
      patchType: 'JSONPatch',
      patch: Buffer.from(JSON.stringify(patch)).toString('base64'),
    }),
    ...(warnings.length > 0 && { warnings }),
  };
  return JSON.stringify({ apiVersion: API_VERSION, kind: KIND, response });
}
