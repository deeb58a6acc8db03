import type { Logger } from 'pino';
import { hasStatus, messageOf } from '../shared/kube/errors.js';
import type { InformerOptions } from '../shared/kube/informer.js';
import type { Client } from '../shared/store/client.js';
import type { Metrics } from './metrics.js';
import type { Options } from './options.js';

/** A missing right stays missing, so it is logged no more often than this. */
const REPEAT_REFUSAL_MS = 600_000;

/** What every part of the server is given. */
export interface Runtime {
  readonly client: Client;
  readonly log: Logger;
  readonly metrics: Metrics;
  readonly options: Options;
}

/** The namespaces that a confined server watches, or else undefined for all of them. */
export function scopesOf({ namespaces }: Options): readonly (string | undefined)[] {
  return namespaces ?? [undefined];
}

/** How each of the server's informers watches, and reports that it cannot. */
export function watchOptions(
  { client, log, metrics, options }: Runtime,
  resource: string,
  onFailure?: (error: unknown) => void,
): Pick<InformerOptions<never, never>, 'watchSeconds' | 'onError' | 'onRefused'> {
  let quietUntilMs = -Infinity;
  const onError = (error: unknown): void => {
    metrics.watchFailures.inc({ resource });
    onFailure?.(error);
    const nowMs = client.clock.monotonicMs();
    if (hasStatus(error, 403)) {
      if (nowMs < quietUntilMs) return;
      quietUntilMs = nowMs + REPEAT_REFUSAL_MS;
    }
    log.warn({ resource, error: messageOf(error) }, 'watch failed, and will be retried');
  };
  return { watchSeconds: options.watchTimeoutSeconds, onError, onRefused: onError };
}
