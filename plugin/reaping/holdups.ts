// The words for why a Namespace does not go, and for what to do about that.

import { ARMED_LABEL, DELETE_NAMESPACE_ROLE } from '../../shared/lease/labels.js';
import type { ArmedNamespace } from '../../shared/reaping/forecast.js';
import {
  FOREGROUND_FINALIZER,
  holdupOfArming,
  holdupsOfDeletion,
  type Holdup,
} from '../../shared/reaping/holdups.js';
import { recordLease } from '../../shared/reaping/records.js';
import { isArmed } from '../../shared/subjects/namespace/rules/mark.js';

/** Empty for a Namespace that will go, that is kept, or that was never armed. */
export function holdupsOf(subject: ArmedNamespace): Holdup[] {
  const { object, lease, isServers, isBound, right } = subject;
  const { metadata } = object;
  if (metadata.deletionTimestamp) return holdupsOfDeletion(object);
  const claims = lease && recordLease(lease, undefined, 0);
  const holdup = holdupOfArming({ namespace: metadata, lease: claims, isServers }, isBound);
  if (holdup) return [holdup];
  const isUnbound = isArmed(metadata) && !isServers && ['denied', 'unbound'].includes(right);
  return isUnbound ? [{ cause: 'no-rolebinding' }] : [];
}

function describeHoldup({ cause, name }: Holdup): string {
  if (name === FOREGROUND_FINALIZER) return `it waits for an object that it owns (${name})`;
  return {
    api: `it waits for the APIService ${name}, which is unavailable`,
    webhook: `the webhook ${name} does not let it be emptied`,
    finalizer: `it waits for the finalizer ${name}`,
    content: `it waits for its ${name} to go`,
    unknown: 'Kubernetes names nothing that holds it up',
    'half-armed': `its arming has not been finished (${ARMED_LABEL}=pending)`,
    'no-lease': 'it has no Lease of its own',
    'no-mark': `it is not armed, since it has lost its label ${ARMED_LABEL}`,
    'no-rolebinding': `no RoleBinding ${DELETE_NAMESPACE_ROLE} in it lets a reaper delete it`,
  }[cause];
}

export function describeHoldups(holdups: readonly Holdup[]): string {
  return holdups.map(describeHoldup).join(', and ');
}

/** Such as `namespace pr-7 is terminating: it waits for the finalizer x`. Undefined if nothing is in its way. */
export function describeStuck(subject: ArmedNamespace): string | undefined {
  const holdups = holdupsOf(subject);
  const { name, deletionTimestamp } = subject.object.metadata;
  if (holdups.length === 0) return undefined;
  const state = deletionTimestamp ? 'is terminating' : 'will not be reaped';
  return `namespace ${name} ${state}: ${describeHoldups(holdups)}`;
}

/** Stripping a finalizer leaks whatever it guards, so that is never the advice. */
export function remedyFor(namespace: string, { cause, name }: Holdup): string {
  const next = 'and close previews with "kubectl delete namespace --cascade=foreground"';
  if (name === FOREGROUND_FINALIZER)
    return `see which APIService or webhook configuration that namespace ${namespace} owns is still there, and what holds that`;
  switch (cause) {
    case 'api':
      return `no Namespace can go until that API is back; if its Service has gone for good, run "kubectl delete apiservice ${name}", ${next}`;
    case 'webhook':
      return `if its Service has gone for good, delete the configuration that has the webhook ${name}, ${next}`;
    case 'finalizer':
      return `bring back the controller that removes the finalizer ${name}`;
    case 'content':
    case 'unknown':
      return `see "kubectl describe namespace ${namespace}"`;
    default:
      return `if it is to go, "kubectl lease create namespace/${namespace} --ttl 3d${cause === 'no-mark' ? ' --existing' : ''}" arms it again, and "kubectl lease keep namespace/${namespace}" says that it stays`;
  }
}
