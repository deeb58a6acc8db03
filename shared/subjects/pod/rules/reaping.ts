// When a pod may be deleted. Its own label consents, or else its Namespace's. Nothing on a Lease can.

import type { Metadata } from '../../../kube/objects.js';
import { REAP_LABEL } from '../../../lease/labels.js';
import { combineConsent, isGiven, namespaceConsentIn, podConsentOf } from '../../rules/consent.js';
import {
  spare,
  type LeaseClaims,
  type PodRecord,
  type SubjectRules,
  type Surroundings,
} from '../../rules/reaping.js';
import { mayBack } from './stamp.js';

const CONSENTING = { [REAP_LABEL]: 'true' };

/** For `--rm`, which needs no consent, but obeys a refusal. */
export function isKeptPod(pod: Metadata): boolean {
  const consent = podConsentOf(pod);
  return consent === 'none' || consent === 'kept';
}

export function mayBackPod(
  { backing }: LeaseClaims,
  pod: Pick<PodRecord, 'uid' | 'consent'>,
): boolean {
  const labels = isGiven(pod.consent) ? CONSENTING : undefined;
  return mayBack(backing, { uid: pod.uid, labels });
}

/** A pod without the label is not watched, so its Lease's owner stands in until it is read. */
function podIn({ pod, lease }: Surroundings): PodRecord | undefined {
  const uid = lease?.backing.podUid;
  if (pod || uid === undefined) return pod;
  return { uid, consent: undefined, terminating: false, observedAtMs: Infinity };
}

export const POD_RULES: SubjectRules = {
  deletes: 'Pod',
  concerns: () => true,
  uidIn: (facts) => podIn(facts)?.uid,
  standingIn(facts) {
    const { lease, namespace } = facts;
    const pod = podIn(facts);
    if (!pod) return spare('not armed');
    if (pod.terminating) return spare('terminating');
    const inherited = namespaceConsentIn(namespace?.labels);
    if (inherited === 'never') return spare('vetoed');
    if (pod.consent === 'kept') return spare('kept');
    const action = combineConsent(pod.consent, inherited);
    if (action === 'none') return spare('no consent');
    const isStamped = lease?.backing.podUid !== undefined && mayBackPod(lease, pod);
    if (isStamped && Number.isFinite(lease.durationMs))
      return { kind: 'armed', action, minMs: pod.notedMs };
    // A Namespace's consent reaches only the pods that have a Lease of their own.
    if (pod.consent === undefined) return spare('no Lease');
    return { kind: 'unleased', action, minMs: pod.notedMs, sinceMs: pod.observedAtMs };
  },
  describeLease: ({ name }) => `the heartbeat of pod ${name}`,
  describeExpiry: ({ name }, limit) =>
    `because its Lease ${name} expired: it was not renewed for ${limit}`,
};
