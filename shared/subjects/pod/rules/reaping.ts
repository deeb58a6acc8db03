// When a pod may be deleted. Its own label consents, or else its Namespace's. Nothing on a Lease can.

import type { Metadata } from '../../../kube/objects.js';
import { REAP_LABEL } from '../../../lease/labels.js';
import { combineConsent, consentIn, namespaceConsentIn } from '../../rules/consent.js';
import { keepMarkOf } from '../../rules/keep-marks.js';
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
  const consent = consentIn(pod.labels);
  return consent ? consent === 'none' : keepMarkOf(pod) !== undefined;
}

export function mayBackPod(
  { backing }: LeaseClaims,
  pod: Pick<PodRecord, 'uid' | 'consent'>,
): boolean {
  const labels = (pod.consent ?? 'none') === 'none' ? undefined : CONSENTING;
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
    const action = combineConsent(pod.consent, inherited);
    if (action === 'none') return spare('no consent');
    const isStamped = lease?.backing.podUid !== undefined && mayBackPod(lease, pod);
    if (isStamped && Number.isFinite(lease.durationMs)) return { kind: 'armed', action };
    // A Namespace's consent reaches only the pods that have a Lease of their own.
    if (pod.consent === undefined) return spare('no Lease');
    return { kind: 'unleased', action, sinceMs: pod.observedAtMs };
  },
  describeLease: ({ name }) => `the heartbeat of pod ${name}`,
  describeExpiry: ({ name }, limit) =>
    `because its Lease ${name} expired: it was not renewed for ${limit}`,
};
