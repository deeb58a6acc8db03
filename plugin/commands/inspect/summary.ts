// The sentence that opens `describe`: what is going to happen, and to whom.

import type { KubeObject, Labels } from '../../../shared/kube/objects.js';
import { consentIn, consentOf } from '../../../shared/lease/consent.js';
import { backingOf, isPodBacked, isReleasedHeartbeat } from '../../../shared/lease/stamp.js';
import { statusOf, type ObservedLease } from '../../../shared/lease/state.js';
import { describeExpiry, describeHolding, howToConsent } from '../../../shared/store/wording.js';
import { formatWait } from '../../../shared/text/duration.js';
import type { Now } from '../../../shared/time/now.js';

export interface PodFacts {
  readonly pod: KubeObject | 'missing' | 'forbidden';
  /** Undefined if the caller may not read the Namespace. */
  readonly namespaceLabels: Labels | undefined;
  /** Undefined if the caller cannot tell. */
  readonly reaperRuns: boolean | undefined;
}

function podSummary(
  seen: ObservedLease,
  { pod, namespaceLabels, reaperRuns }: PodFacts,
  now: Now,
): string {
  const { name, namespace = '' } = seen.lease.metadata;
  const { remainingMs } = statusOf(seen, now);
  const timing = describeExpiry(remainingMs);
  if (pod === 'missing') return `pod ${name} is gone, and this Lease is left over`;
  if (pod === 'forbidden')
    return `the heartbeat of pod ${name} ${timing}; you may not read the pod's consent`;
  const { uid, labels, deletionTimestamp } = pod.metadata;
  if ((backingOf(seen.lease).podUid ?? uid) !== uid) {
    return `this Lease belongs to an earlier pod named ${name}, and cannot get the present one reaped`;
  }
  if (deletionTimestamp) return `pod ${name} is terminating`;
  const consent = consentOf(labels, namespaceLabels);
  if (consent === 'none') {
    const unknown = namespaceLabels === undefined && consentIn(labels) === undefined;
    const unless = unknown ? ', unless its Namespace consents' : '';
    return `pod ${name} will not be reaped${unless}, though its heartbeat ${timing}; to consent: ${howToConsent(namespace, name)}`;
  }
  if (isReleasedHeartbeat(seen.lease)) {
    const fate = consentIn(labels)
      ? 'will be reaped unless it gets a heartbeat'
      : 'will not be reaped';
    return `this Lease was released, so pod ${name} counts as having none, and ${fate}`;
  }
  if (reaperRuns === false)
    return `the heartbeat of pod ${name} ${timing}, but no reaper is running`;
  const verb = consent === 'evict' ? 'evicted' : 'reaped';
  return remainingMs > 0
    ? `pod ${name} will be ${verb} in ${formatWait(remainingMs)} unless renewed`
    : `pod ${name} is due to be ${verb}: its heartbeat ${timing}`;
}

export function summaryOf(seen: ObservedLease, facts: PodFacts | undefined, now: Now): string {
  if (facts && isPodBacked(seen.lease)) return podSummary(seen, facts, now);
  return `lease ${seen.lease.metadata.name} is ${describeHolding(seen, now)}`;
}
