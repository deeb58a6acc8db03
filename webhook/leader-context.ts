import type { Call } from '../shared/kube/http/transport.js';
import type { Engagement } from '../shared/reaping/brake.js';
import { NODE_LEASE_NAMESPACE } from '../shared/lease/labels.js';
import type { ReaperReport } from '../shared/reaping/report.js';
import type { Runtime } from './runtime.js';

/** What the controllers share during one term as leader. Only the report outlives it. */
export interface LeaderContext extends Runtime {
  /** Aborts when the term ends. */
  readonly signal: AbortSignal;
  /** For every request. It is not retried: what it learns or decides goes stale. */
  readonly call: Call;
  /** A dry run beside a real install. It leads nothing, and writes nothing. */
  readonly isObserver: boolean;
  /** From the last leader's report. */
  readonly inheritedEngagements: readonly Engagement[];
  /** Writes the report on the leader's Lease. */
  publish(report: Omit<ReaperReport, 'leader'>): Promise<void>;
  /** Renews the leader's Lease, and says whether the API server took that write. */
  proveWritable(): Promise<boolean>;
  /** The API server has taken writes without a break since this time (monotonic). */
  writableSinceMs(): number;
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
