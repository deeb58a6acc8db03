// What the reaper's Events and log lines say.

import type { ApiError } from '../../../shared/kube/errors.js';
import { DELETE_NAMESPACE_ROLE, LEADER_LEASE } from '../../../shared/lease/labels.js';
import { SUBJECT_RULES, type Reap } from '../../../shared/reaping/decision.js';
import { formatDuration } from '../../../shared/text/duration.js';
import { splitKey } from '../../leader-context.js';
import type { ReapTarget } from './targets.js';

export const DELAYS = {
  paused: 'Reaping is paused, so it stays for now',
  braked: 'The brake is engaged, as many heartbeats fell silent together, so it stays for now',
  waiting:
    'Other heartbeats are late too, so the reaper waits up to 30s to see whether the brake engages',
};

export const HAS_SERVER = `The Namespace stays, since a server's Lease ${LEADER_LEASE} is in it`;

export function logFieldsOf({ kind, key }: ReapTarget): { noun: string; fields: object } {
  const { namespace, name } = splitKey(key);
  const noun = SUBJECT_RULES[kind].deletes.toLowerCase();
  return { noun, fields: { [noun]: name, namespace } };
}

/** Follows "Deleted". */
export function describeCause({ kind, key }: ReapTarget, reap: Reap, dependents?: string): string {
  const limit = formatDuration(reap.limitMs);
  if (reap.reason === 'missing-lease')
    return `because it asks to be reaped and had no heartbeat for ${limit}`;
  const owned = dependents ? `; it owned ${dependents}` : '';
  return SUBJECT_RULES[kind].describeExpiry(splitKey(key), limit) + owned;
}

export function describeRefusal(
  { kind, key }: ReapTarget,
  { action }: Reap,
  error: ApiError,
): string {
  if (kind !== 'namespace')
    return `The reaper's request to ${action} it was refused: ${error.message}`;
  const { namespace } = splitKey(key);
  // An admission policy refuses with 403 too, but only the authorizer says this.
  return error.message.includes('cannot delete resource')
    ? `The reaper may not delete namespace ${namespace}: that needs the RoleBinding ${DELETE_NAMESPACE_ROLE} inside it, which "kubectl lease create namespace/${namespace}" makes. The API server said: ${error.message}`
    : `The reaper's request to delete namespace ${namespace} was refused: ${error.message}`;
}
