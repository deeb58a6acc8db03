import type { Logger } from 'pino';
import { messageOf } from '../shared/kube/errors.js';
import type { InformerOptions } from '../shared/kube/informer.js';
import type { Client } from '../shared/store/client.js';
import type { Metrics } from './metrics.js';
import type { Options } from './options.js';

/** What every part of the server is given. */
export interface Runtime {
  readonly client: Client;
  readonly log: Logger;
  readonly metrics: Metrics;
  readonly options: Options;
}

/** How each of the server's informers watches, and reports that it cannot. */
export function watchOptions(
  { log, metrics, options }: Runtime,
  resource: string,
): Pick<InformerOptions<never, never>, 'watchSeconds' | 'onError' | 'onRefused'> {
  const onError = (error: unknown): void => {
    metrics.watchFailures.inc({ resource });
    log.warn({ resource, error: messageOf(error) }, 'watch failed, and will be retried');
  };
  return { watchSeconds: options.watchTimeoutSeconds, onError, onRefused: onError };
}
