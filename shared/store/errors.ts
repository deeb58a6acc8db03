/** The request is well formed, but what is in the cluster rules it out. Nothing was changed. */
export class Refusal extends Error {
  override readonly name = 'Refusal';
}

/** `BUSY`: another holds the Lease. `LOST`: the lock, the Lease or the pod was lost. */
export class LeaseError extends Error {
  override readonly name = 'LeaseError';

  constructor(
    readonly code: 'BUSY' | 'LOST',
    message: string,
    options?: { readonly cause?: unknown },
  ) {
    super(message, options);
  }
}
