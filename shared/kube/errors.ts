import type { V1Status } from '@kubernetes/client-node';
import * as v from 'valibot';

export class KubeError extends Error {
  /** The caller has succeeded before in what now failed. The client sets it, and `isFinal` reads it. */
  hasSucceeded = false;
}

/** The API server answered, and the answer was no. */
export class ApiError extends KubeError {
  override readonly name = 'ApiError';
  /** How long the server asked us to wait before we try again. */
  retryAfterMs: number | undefined;

  constructor(
    readonly status: number,
    message: string,
    /** The kind of object that a 404 is about, which may be the namespace. */
    readonly kind?: string,
  ) {
    super(message);
  }
}

/** No answer came. */
export class NetworkError extends KubeError {
  override readonly name = 'NetworkError';

  constructor(
    message: string,
    /** The request may have reached the server, so a write may have been applied. */
    readonly sent: boolean,
    options?: { readonly cause?: unknown },
  ) {
    super(message, options);
  }
}

/** The server was too slow or too busy to take the request, so any request may be sent again. */
export class UnsentError extends NetworkError {}

/** The reply was longer than the request's `maxBytes`. Sending it again would not help. */
export class OversizedReply extends Error {}

/** The kubeconfig or its credentials cannot be used. The message never holds a credential. */
export class ConfigError extends KubeError {
  override readonly name = 'ConfigError';
}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** A conditional write lost a race: the object was changed, made or deleted since it was read. */
export function isConflict(error: unknown): boolean {
  // The API server names a missing object's kind, or else its missing namespace's.
  return (
    hasStatus(error, 409) ||
    (hasStatus(error, 404) && (error.kind ?? 'namespaces') !== 'namespaces')
  );
}

/** A write may or may not have been applied: read before deciding. */
export function isUnknownOutcome(error: unknown): boolean {
  return error instanceof NetworkError
    ? error.sent
    : error instanceof ApiError && error.status >= 500;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error ? String(error.code) : undefined;
}

const STATUS = v.pipe(
  v.string(),
  v.parseJson(),
  v.looseObject({ message: v.pipe(v.string(), v.nonEmpty()) }),
);

/** Turns a Status object, or the text that a load balancer sent in its place, into an error. */
export function apiErrorFrom(status: number, body: string): ApiError {
  if (status === 401) {
    return new ApiError(status, 'you must be logged in to the server (Unauthorized)');
  }
  const { success, output } = v.safeParse(STATUS, body);
  if (success) return new ApiError(status, output.message, (output as V1Status).details?.kind);
  const excerpt = body.replace(/\s+/g, ' ').trim().slice(0, 200);
  return new ApiError(status, `the server answered ${status}${excerpt && `: ${excerpt}`}`);
}
