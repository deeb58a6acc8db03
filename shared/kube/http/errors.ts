import type { V1Status } from '@kubernetes/client-node';
import * as v from 'valibot';
import { KubeError } from '../config/errors.js';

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
