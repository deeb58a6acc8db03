// What the reaper's Events and log lines say.

import type { ApiError } from '../../../shared/kube/errors.js';
import { DELETE_NAMESPACE_ROLE, LEADER_LEASE } from '../../../shared/lease/labels.js';
import { SUBJECT_RULES, type Reap, type Silence } from '../../../shared/reaping/decision.js';
import { formatDuration } from '../../../shared/text/duration.js';
import { clusterTimeMs, type Now } from '../../../shared/time/now.js';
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

export function describeWarning({ kind, key }: ReapTarget, silence: Silence, now: Now): string {
  const { namespace, name } = splitKey(key);
  const { what, argument } = {
    pod: { what: `Pod ${name}`, argument: `pod/${name} -n ${namespace}` },
    owner: { what: `Lease ${name}, with all that it owns,`, argument: `${name} -n ${namespace}` },
    namespace: {
      what: `Namespace ${namespace}, with all that is in it,`,
      argument: `namespace/${namespace}`,
    },
  }[kind];
  const time = new Date(clusterTimeMs(now) + silence.remainingMs)
    .toISOString()
    .replace(/\.\d+/, '');
  const verb = silence.reason === 'expired' ? 'renew' : 'create';
  return `${what} is due to be deleted at ${time}, after ${formatDuration(silence.limitMs)} with no renewal. "kubectl lease ${verb} ${argument}" gives it more time`;
}

/** An admission policy refuses with 403 too, but only the authorizer says this. */
export function lacksRight(refusal: string): boolean {
  return refusal.includes('cannot delete resource');
}

export function describeRefusal(
  { kind, key }: ReapTarget,
  { action }: Reap,
  error: ApiError,
): string {
  if (kind !== 'namespace')
    return `The reaper's request to ${action} it was refused: ${error.message}`;
  const { namespace } = splitKey(key);
  return lacksRight(error.message)
    ? `The reaper may not delete namespace ${namespace}: that needs the RoleBinding ${DELETE_NAMESPACE_ROLE} inside it, which "kubectl lease create namespace/${namespace}" makes. The API server said: ${error.message}`
    : `The reaper's request to delete namespace ${namespace} was refused: ${error.message}`;
}
