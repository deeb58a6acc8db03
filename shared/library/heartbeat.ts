import { objectScope } from '../heartbeat/dependents.js';
import { ownerReferences } from '../heartbeat/owner-references.js';
import { planHeartbeat } from '../heartbeat/plan.js';
import { HeartbeatSession } from '../heartbeat/session.js';
import { GC_LABEL } from '../lease/labels.js';
import { checkTtlSeconds } from '../text/duration.js';
import { checkLabels, checkText } from '../text/names.js';
import { withConnection } from './connecting.js';
import type { Heartbeat, HeartbeatOptions } from './types.js';
import { LEASE_OPTIONS, warnOfUnknownOptions, type OptionNames } from './options.js';

const HEARTBEAT_OPTIONS: OptionNames<HeartbeatOptions> = {
  ...LEASE_OPTIONS,
  ...{ pod: true, ttlSeconds: true, holder: true, labels: true },
};

/**
 * Creates or renews the Lease, keeps renewing it while `work` runs, and returns what `work`
 * returned. The Lease is then left to expire. An outage of the API server never stops the work.
 */
export function keepHeartbeat<T>(
  options: HeartbeatOptions,
  work: (heartbeat: Heartbeat) => Promise<T> | T,
): Promise<T> {
  warnOfUnknownOptions('keepHeartbeat', options, HEARTBEAT_OPTIONS);
  return withConnection(options, async ({ client, namespace, onError }) => {
    const { name, pod = false, holder, ttlSeconds, labels = {}, signal } = options;
    const plan = await planHeartbeat(client, {
      subject: pod ? { kind: 'pod', name, reap: false } : { kind: 'member', name, watch: false },
      namespace,
      continuous: true,
      holder: holder === undefined ? undefined : checkText('holder', holder),
      ttlSeconds: ttlSeconds === undefined ? undefined : checkTtlSeconds(ttlSeconds, 1),
      labels: checkLabels(labels, [GC_LABEL]),
    });
    const session = await HeartbeatSession.start(client, plan, { signal, onError });
    const { loop } = session;
    const scope = objectScope({ client, namespace });
    const ending = (): Promise<unknown> => session.end().catch(onError);
    return session
      .during(
        (lost) => work({ signal: lost, ownerReference: ownerReferences(scope, loop, lost) }),
        signal,
      )
      .finally(ending);
  });
}
