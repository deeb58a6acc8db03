import type { Call } from '../../shared/kube/http/transport.js';
import type { Engagement } from '../../shared/reaping/brake.js';
import { NODE_LEASE_NAMESPACE } from '../../shared/lease/labels.js';
import type { ReaperReport } from '../../shared/reaping/report.js';
import type { Runtime } from '../runtime.js';
import type { Timeline } from './timeline.js';

const REQUEST_TIMEOUT_MS = 5000;

/** What the controllers share during one term as leader. Only the report outlives it. */
export interface LeaderContext extends Runtime {
  /** Aborts when the term ends. */
  readonly signal: AbortSignal;
  /** A dry run beside a real install. It leads nothing, and writes nothing. */
  readonly isObserver: boolean;
  /** From the last leader's report. */
  readonly inheritedEngagements: readonly Engagement[];
  readonly timeline: Timeline;
  /** Writes the report on the leader's Lease. */
  publish(report: Omit<ReaperReport, 'leader'>): Promise<void>;
  /** Renews the leader's Lease, and says whether the API server took that write. */
  proveWritable(): Promise<boolean>;
  /** See `Safeguards.writableSinceMs`. */
  writableSinceMs(): number;
}

/** No retries: what a request learns or decides goes stale, so the whole attempt is made again. */
export function callIn({ signal }: LeaderContext): Call {
  return { signal, timeoutMs: REQUEST_TIMEOUT_MS, once: true };
}

export function splitKey(key: string): { readonly namespace: string; readonly name: string } {
  const slash = key.indexOf('/');
  return { namespace: key.slice(0, slash), name: key.slice(slash + 1) };
}

/** Those in one namespace, or all of them. */
export function keysIn(namespace: string | undefined, keys: Iterable<string>): string[] {
  const prefix = namespace === undefined ? '' : `${namespace}/`;
  return [...keys].filter((key) => key.startsWith(prefix));
}

/** Every node renews a Lease there every 10 s, and none of them is our business. */
export const NOT_NODE_LEASES = `metadata.namespace!=${NODE_LEASE_NAMESPACE}`;
