import type { Call } from '../../shared/kube/http/transport.js';
import type { Runtime } from '../runtime.js';

const REQUEST_TIMEOUT_MS = 5000;

/** What the controllers share during one term as leader. Nothing that was observed outlives it. */
export interface LeaderContext extends Runtime {
  /** Aborts when the term ends. */
  readonly signal: AbortSignal;
  /** Renews the leader's Lease, and says whether the API server took that write. */
  proveWritable(): Promise<boolean>;
  /** See `Facts.writableSinceMs`. */
  writableSinceMs(): number;
}

/** No retries: what a request learns or decides goes stale, so the whole attempt is made again. */
export function callIn({ signal }: LeaderContext): Call {
  return { signal, timeoutMs: REQUEST_TIMEOUT_MS, once: true };
}

export function splitKey(key: string): { readonly namespace: string; readonly name: string } {
  const [namespace = '', name = ''] = key.split('/');
  return { namespace, name };
}

/** Every node renews a Lease there every 10 s, and none of them is our business. */
export const NOT_NODE_LEASES = 'metadata.namespace!=kube-node-lease';
