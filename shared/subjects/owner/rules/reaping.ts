// When a Lease that owns objects may be deleted. Each of them consented, by naming it as its owner.

import { isKind } from '../../../lease/kind.js';
import type { Lease } from '../../../lease/lease.js';
import { namespaceConsentIn } from '../../rules/consent.js';
import { spare, type SubjectRules } from '../../rules/reaping.js';

/** The label alone must not get somebody's lock deleted, so it has to be a heartbeat too. */
export function isReapableOwner(lease: Lease): boolean {
  const { name, deletionTimestamp } = lease.metadata;
  return isKind(lease, 'owner') && lease.spec?.holderIdentity === name && !deletionTimestamp;
}

export const OWNER_RULES: SubjectRules = {
  deletes: 'Lease',
  concerns: (_, lease) => lease?.isOwner ?? false,
  uidIn: ({ lease }) => lease?.uid,
  standingIn({ lease, namespace }) {
    if (namespaceConsentIn(namespace?.labels) === 'never') return spare('vetoed');
    if (!lease?.isOwner || !Number.isFinite(lease.durationMs)) return spare('no consent');
    return { kind: 'armed', action: 'delete' };
  },
  describeLease: ({ name }) => `lease ${name}`,
  describeExpiry: (_, limit) => `with all that it owns, because it was not renewed for ${limit}`,
};
