// The wire form of an AdmissionReview, and the check that a body is one.

import * as v from 'valibot';
import type { Lease } from '../../shared/lease/lease.js';
import { FIELD_MANAGERS } from '../../shared/product.js';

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

const REVIEW = v.object({
  apiVersion: v.literal(API_VERSION),
  kind: v.literal(KIND),
  request: v.looseObject({ uid: v.pipe(v.string(), v.nonEmpty()) }),
});
/** Admission comes before validation, so the name may be missing, as with `generateName`. */
const NAMED_LEASE = v.object({
  kind: v.literal('Lease'),
  metadata: v.object({
    name: v.string(),
    labels: v.nullish(v.object({})),
    ownerReferences: v.nullish(v.array(v.object({}))),
  }),
});

/** Undefined if `body` is not an AdmissionReview that holds a request. */
export function parseReview(body: string): AdmissionRequest | undefined {
  const review = v.safeParse(v.pipe(v.string(), v.parseJson(), REVIEW), body);
  if (!review.success) return undefined;
  const { uid, namespace, dryRun, operation, object, options } = review.output.request;
  return {
    uid,
    namespace: typeof namespace === 'string' ? namespace : '',
    dryRun: dryRun === true,
    isOurs: v.is(v.object({ fieldManager: v.picklist(FIELD_MANAGERS) }), options),
    lease: operation === 'CREATE' && v.is(NAMED_LEASE, object) ? (object as Lease) : undefined,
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
