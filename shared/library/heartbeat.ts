import { createOrRenew } from '../heartbeat/create-or-renew.js';
import { heartbeat } from '../heartbeat/loop.js';
import { GC_LABEL } from '../lease/labels.js';
import { describeHolding } from '../lease/state.js';
import { checkTtlSeconds } from '../text/duration.js';
import { checkLabels, checkText } from '../text/names.js';
import { childController } from '../time/clock.js';
import { withSession } from './connecting.js';
import { LeaseError, type Heartbeat, type HeartbeatOptions } from './types.js';

/**
 * Creates or renews the Lease, keeps renewing it while `work` runs, and returns what `work`
 * returned. The Lease is then left to expire. An outage of the API server never stops the work.
 */
export function keepHeartbeat<T>(
  options: HeartbeatOptions,
  work: (heartbeat: Heartbeat) => Promise<T> | T,
): Promise<T> {
  return withSession(options, async ({ client, namespace, onError }) => {
    const { name, pod = false, holder, ttlSeconds, labels = {}, signal } = options;
    const spec = {
      namespace,
      name,
      forPod: pod,
      holder: holder === undefined ? undefined : checkText('holder', holder),
      ttlSeconds: ttlSeconds === undefined ? undefined : checkTtlSeconds(ttlSeconds, 1),
      labels: checkLabels(labels, [GC_LABEL]),
    };
    const first = await createOrRenew(client, spec, { signal });
    if (first.kind === 'held')
      throw new LeaseError('BUSY', `lease ${name} is ${describeHolding(first.seen, client.now())}`);
    const stop = childController(signal);
    const done = new AbortController();
    let lost: LeaseError | undefined;
    const beating = heartbeat(client, spec, first, { signal: done.signal, onError }).then((end) => {
      if (end.kind === 'lost') stop.abort((lost = new LeaseError('LOST', end.why)));
    });
    try {
      const result = await work({ signal: stop.signal });
      if (lost) throw lost;
      return result;
    } catch (error) {
      throw lost ?? error;
    } finally {
      stop.abort();
      done.abort();
      await beating;
    }
  });
}
