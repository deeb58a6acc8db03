import { createOrRenew } from '../heartbeat/create-or-renew.js';
import { withHeartbeat } from '../heartbeat/loop.js';
import { GC_LABEL } from '../lease/labels.js';
import { checkTtlSeconds } from '../text/duration.js';
import { checkLabels, checkText } from '../text/names.js';
import { withConnection } from './connecting.js';
import type { Heartbeat, HeartbeatOptions } from './types.js';

/**
 * Creates or renews the Lease, keeps renewing it while `work` runs, and returns what `work`
 * returned. The Lease is then left to expire. An outage of the API server never stops the work.
 */
export function keepHeartbeat<T>(
  options: HeartbeatOptions,
  work: (heartbeat: Heartbeat) => Promise<T> | T,
): Promise<T> {
  return withConnection(options, async ({ client, namespace, onError }) => {
    const { name, pod = false, holder, ttlSeconds, labels = {}, signal } = options;
    const spec = {
      namespace,
      name,
      forPod: pod,
      continuous: true,
      holder: holder === undefined ? undefined : checkText('holder', holder),
      ttlSeconds: ttlSeconds === undefined ? undefined : checkTtlSeconds(ttlSeconds, 1),
      labels: checkLabels(labels, [GC_LABEL]),
    };
    const first = await createOrRenew(client, spec, { signal });
    return withHeartbeat(client, spec, first, { signal, onError }, (lost) =>
      work({ signal: lost }),
    );
  });
}
