// All that the client throws, and what each error means for its caller.

import { ApiError, NetworkError } from './http/errors.js';

export { codeOf, messageOf } from '../text/error-text.js';
export * from './config/errors.js';
export * from './http/errors.js';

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
