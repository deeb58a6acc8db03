// The sentence that opens `describe`: what is going to happen, and to whom.

import type { Event } from '../../../shared/kube/kinds.js';
import type { KubeObject } from '../../../shared/kube/objects.js';
import { backingOf, isKind, isReleasedHeartbeat } from '../../../shared/lease/kind.js';
import { REAP_LABEL } from '../../../shared/lease/labels.js';
import { statusOf, type ObservedLease } from '../../../shared/lease/state.js';
import { consentIn } from '../../../shared/reaping/consent.js';
import { forecastPod, type Spared } from '../../../shared/reaping/forecast.js';
import { describeExpiry, describeHolding, howToConsent } from '../../../shared/store/wording.js';
import { formatWait } from '../../../shared/text/duration.js';
import type { Now } from '../../../shared/time/now.js';
import {
  describeDelay,
  lastWordOn,
  obstacleIn,
  UNKNOWN_REAPER,
  type Outlook,
} from '../../reaping/outlook.js';

export interface PodFacts {
  readonly pod: KubeObject | 'missing' | 'forbidden';
  readonly outlook: Outlook;
}

/** "will" takes a reaper that is seen to work, and a Namespace that is seen to have no veto. */
export function willOrMay(outlook: Outlook): 'will' | 'may' {
  const isKnown = outlook.reaper.state === 'running' && outlook.namespaceLabels;
  return isKnown && !obstacleIn(outlook) ? 'will' : 'may';
}

function sparedSummary(
  { why }: Spared,
  { metadata }: KubeObject,
  outlook: Outlook,
  timing: string,
): string {
  const { name, labels } = metadata;
  const { namespace, namespaceLabels } = outlook;
  const stays = `pod ${name} will not be reaped`;
  switch (why) {
    case 'terminating':
      return `pod ${name} is terminating`;
    case 'vetoed':
      return `${stays}: namespace ${namespace} is labelled ${REAP_LABEL}=never`;
    case 'paused for ever':
      return `${stays} until "kubectl lease reaper resume"`;
    case 'no Lease':
      return `${stays} until its Lease is stamped, though its heartbeat ${timing}`;
    case 'no consent': {
      const isUnknown = namespaceLabels === undefined && consentIn(labels) === undefined;
      const unless = isUnknown ? ', unless its Namespace consents' : '';
      return `${stays}${unless}, though its heartbeat ${timing}; to consent: ${howToConsent(namespace, name)}`;
    }
  }
}

function podSummary(
  seen: ObservedLease,
  { pod, outlook }: PodFacts,
  events: readonly Event[],
  now: Now,
): string {
  const { lease } = seen;
  const { name } = lease.metadata;
  const timing = describeExpiry(statusOf(seen, now).remainingMs);
  if (pod === 'missing') return `pod ${name} is gone, and this Lease is left over`;
  if (pod === 'forbidden')
    return `the heartbeat of pod ${name} ${timing}; you may not read the pod's consent`;
  if ((backingOf(lease).podUid ?? pod.metadata.uid) !== pod.metadata.uid) {
    return `this Lease belongs to an earlier pod named ${name}, and cannot get the present one reaped`;
  }
  const forecast = forecastPod(pod, lease, outlook, now);
  const modal = willOrMay(outlook);
  if (isReleasedHeartbeat(lease) && (forecast.kind === 'due' || forecast.why === 'no Lease')) {
    const fate =
      forecast.kind === 'due'
        ? `${modal} be reaped unless it gets a heartbeat`
        : 'will not be reaped';
    return `this Lease was released, so pod ${name} counts as having none, and ${fate}`;
  }
  if (forecast.kind === 'spare') return sparedSummary(forecast, pod, outlook, timing);
  const { action, inMs } = forecast;
  const obstacle =
    obstacleIn(outlook) ??
    describeDelay(forecast, outlook, now) ??
    (inMs === 0 && lastWordOn(pod, lease, events, outlook.reaper));
  if (obstacle) return `the heartbeat of pod ${name} ${timing}, but ${obstacle}`;
  const verb = action === 'evict' ? 'evicted' : 'reaped';
  const doubt =
    outlook.reaper.state === 'unknown' ? UNKNOWN_REAPER : "you cannot read its Namespace's veto";
  const caveat = modal === 'may' ? `; ${doubt}` : '';
  if (inMs > 0)
    return `pod ${name} ${modal} be ${verb} in ${formatWait(inMs)} unless renewed${caveat}`;
  return `pod ${name} ${caveat ? 'may' : 'is due to'} be ${verb}: its heartbeat ${timing}${caveat}`;
}

export function summaryOf(
  seen: ObservedLease,
  facts: PodFacts | undefined,
  events: readonly Event[],
  now: Now,
): string {
  if (facts && isKind(seen.lease, 'pod')) return podSummary(seen, facts, events, now);
  return `lease ${seen.lease.metadata.name} is ${describeHolding(seen, now)}`;
}
