// The sentence that opens `describe`: what is going to happen, and to whom.

import type { Event } from '../../../shared/kube/kinds.js';
import type { KubeObject } from '../../../shared/kube/objects.js';
import { backingOf, isKind, isReleasedHeartbeat } from '../../../shared/lease/kind.js';
import type { Lease } from '../../../shared/lease/lease.js';
import type { ObservedLease } from '../../../shared/lease/state.js';
import type { ReaperStatus } from '../../../shared/reaping/forecast.js';
import { describeHolding, howToConsent } from '../../../shared/store/wording.js';
import { podConsentOf } from '../../../shared/subjects/rules/consent.js';
import type { Now } from '../../../shared/time/now.js';
import { describeSilence, explain, listTitles } from '../../reaping/explain.js';
import { describeStaying, titlesThatGo, type Owned } from '../../reaping/owner-tree.js';

interface PodStake {
  readonly status: ReaperStatus;
  readonly pod: KubeObject | 'missing' | 'forbidden';
  readonly goesWith?: Lease | undefined;
}

/** What the reaper may delete when a Lease expires. */
export type Stake = PodStake | { readonly status: ReaperStatus; readonly owned: Owned };

function podSummary(
  lease: Lease,
  { pod, status, goesWith }: PodStake,
  events: readonly Event[] | undefined,
  now: Now,
): string {
  const { name } = lease.metadata;
  const what = `pod ${name}`;
  const silence = describeSilence({ kind: 'pod', object: lease, lease }, now);
  if (pod === 'missing') return `${what} is gone, and this Lease is left over`;
  if (pod === 'forbidden') return `${silence}; you may not read the pod's consent`;
  if ((backingOf(lease).podUid ?? pod.metadata.uid) !== pod.metadata.uid) {
    return `this Lease belongs to an earlier pod named ${name}, and cannot get the present one reaped`;
  }
  const subject = { kind: 'pod', object: pod, lease } as const;
  const { spared, sentence } = explain(subject, status, now, { what, events, goesWith });
  if (isReleasedHeartbeat(lease)) return `this Lease was released, and counts as none: ${sentence}`;
  if (spared === 'no Lease') return `${what} will not be reaped until its Lease is stamped`;
  if (spared !== 'no consent') return sentence;
  const isUnknown = !status.namespaceLabels && podConsentOf(pod.metadata) === undefined;
  const unless = isUnknown ? ', unless its Namespace consents' : '';
  return `${what} will not be reaped${unless}, though ${silence}; to consent: ${howToConsent(status.namespace, name)}`;
}

export function summaryOf(
  seen: ObservedLease,
  stake: Stake | undefined,
  events: readonly Event[] | undefined,
  now: Now,
): string {
  const { lease } = seen;
  const { name } = lease.metadata;
  if (!stake) return `lease ${name} is ${describeHolding(seen, now)}`;
  if ('pod' in stake) return podSummary(lease, stake, events, now);
  if (isKind(lease, 'namespace')) {
    const { armed, namespace } = stake.status;
    const what = `namespace ${namespace}`;
    return armed
      ? explain({ ...armed, lease }, stake.status, now, { what, events }).sentence
      : `the Lease of ${what} has just gone`;
  }
  if (lease.metadata.deletionTimestamp) return `lease ${name} is being deleted`;
  const { owned, status } = stake;
  const empty = `lease ${name}, which owns nothing ${owned.titles.length > 0 ? 'alone' : 'now'},`;
  const what = listTitles(titlesThatGo(owned)) || empty;
  const { sentence } = explain({ kind: 'owner', lease }, status, now, { what, events });
  return sentence + describeStaying(owned);
}
