// The wire form of an AdmissionReview, and the check that a body is one.

import type { Lease } from '../../shared/lease/objects.js';

const API_VERSION = 'admission.k8s.io/v1';
const KIND = 'AdmissionReview';

export interface AdmissionRequest {
  readonly uid: string;
  readonly namespace: string;
  readonly dryRun: boolean;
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
  readonly warning?: string | undefined;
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
  const { uid, namespace, dryRun, operation, object } = review.request;
  if (typeof uid !== 'string' || uid === '') return undefined;
  return {
    uid,
    namespace: typeof namespace === 'string' ? namespace : '',
    dryRun: dryRun === true,
    lease: operation === 'CREATE' && isNamedLease(object) ? object : undefined,
  };
}

export function formatReview(uid: string, { patch = [], warning }: Answer): string {
  const response = {
    uid,
    allowed: true,
    ...(patch.length > 0 && {
      patchType: 'JSONPatch',
      patch: Buffer.from(JSON.stringify(patch)).toString('base64'),
    }),
    ...(warning && { warnings: [warning] }),
  };
  return JSON.stringify({ apiVersion: API_VERSION, kind: KIND, response });
}
