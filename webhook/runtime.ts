import type { Logger } from 'pino';
import type { Client } from '../shared/kube/client.js';
import { messageOf } from '../shared/kube/errors.js';
import type { WatchOptions } from '../shared/kube/informer.js';
import type { Metrics } from './metrics.js';
import type { Options } from './options.js';

/** What every part of the server is given. */
export interface Runtime {
  readonly client: Client;
  readonly log: Logger;
  readonly metrics: Metrics;
  readonly options: Options;
}

export function watchOptions({ options }: Runtime, signal: AbortSignal): WatchOptions {
  return { signal, timeoutSeconds: options.watchTimeoutSeconds };
}

export function watchFailed({ log, metrics }: Runtime, resource: string): (error: unknown) => void {
  return (error) => {
    metrics.watchFailures.inc({ resource });
    log.warn({ resource, error: messageOf(error) }, 'watch failed, and will be retried');
  };
}
