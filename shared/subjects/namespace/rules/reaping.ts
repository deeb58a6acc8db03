// When a Namespace may be deleted. Its own mark consents. A missing Lease is never silence.

import { NAMESPACE_LEASE } from '../../../lease/labels.js';
import { namespaceConsentIn } from '../../rules/consent.js';
import { notedTtlSeconds } from '../../rules/note.js';
import { spare, type SubjectRules } from '../../rules/reaping.js';
import { isArmed, isKeptNamespace, whyProtected } from './mark.js';

export const NAMESPACE_RULES: SubjectRules = {
  deletes: 'Namespace',
  concerns: (name) => name === NAMESPACE_LEASE,
  uidIn: ({ lease }) => lease?.namespaceUid,
  standingIn({ namespace, isServers = false, lease }) {
    if (!namespace) return spare('not armed');
    if (namespace.deletionTimestamp) return spare('terminating');
    if (namespaceConsentIn(namespace.labels) === 'never') return spare('vetoed');
    if (whyProtected(namespace, isServers)) return spare('protected');
    if (!isArmed(namespace)) return spare(isKeptNamespace(namespace) ? 'kept' : 'not armed');
    if (!lease || lease.namespaceUid !== namespace.uid || !Number.isFinite(lease.durationMs))
      return spare('no Lease');
    return { kind: 'armed', action: 'delete', minMs: notedTtlSeconds(namespace) * 1000 };
  },
  describeLease: ({ namespace }) => `the heartbeat of namespace ${namespace}`,
  describeExpiry: ({ namespace }, limit) =>
    `with all that is in namespace ${namespace}, because its heartbeat was not renewed for ${limit}`,
};
