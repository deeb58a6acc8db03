// What may be done to each kind of Lease. Every command, the library and the server ask here.

import { backingOf, isKind, leaseKindOf, type LeaseKind } from './kind.js';
import { ONCE_ANNOTATION, STEPS_ANNOTATION, SYSTEM_NAMESPACES } from './labels.js';
import { isExclusive, type Lease } from './lease.js';
import { holderOf } from './state.js';
import { isForeign } from './writers.js';

/**
 * | Action    | Is                                                        | Asked by                        |
 * | --------- | --------------------------------------------------------- | ------------------------------- |
 * | `take`    | to become its holder, or to run a step under its hold     | run, acquire, create, heartbeat |
 * | `free`    | to end its hold                                           | release, break                  |
 * | `renew`   | to renew it once                                          | renew                           |
 * | `beat`    | to write it as a heartbeat                                | create, heartbeat               |
 * | `adopt`   | to give it dependents                                     | adopt, create KIND/NAME         |
 * | `arm`     | to write it as its Namespace's heartbeat                  | create namespace/NAME           |
 * | `delete`  | to delete it by name                                      | delete, keep                    |
 * | `collect` | to delete it unnamed, because it has expired or is free   | gc, the server                  |
 * | `remove`  | to delete it after use                                    | --rm                            |
 */
export type LeaseAction =
  'take' | 'free' | 'renew' | 'beat' | 'adopt' | 'arm' | 'delete' | 'collect' | 'remove';

/** For each kind: what a refusal says of it, and the actions that it allows. */
const GUARDS: Record<LeaseKind, readonly [string, ...LeaseAction[]]> = {
  lock: ['it is a lock', 'take', 'free', 'renew', 'beat', 'delete', 'collect', 'remove'],
  ticket: ["it is a waiter's place in a queue", 'delete', 'collect'],
  pause: ['it pauses the reaper', 'free', 'renew', 'delete', 'collect'],
  pod: ["it is a pod's Lease, and goes with that pod", 'renew', 'beat', 'delete', 'remove'],
  owner: ['it owns objects', 'renew', 'beat', 'adopt', 'remove'],
  namespace: [
    "it is its Namespace's heartbeat: name that, as namespace/NAME",
    'renew',
    'arm',
    'delete',
  ],
  member: [
    'it is a member',
    'take',
    'free',
    'renew',
    'beat',
    'adopt',
    'delete',
    'collect',
    'remove',
  ],
  foreign: [
    'another program renews it, or may do',
    'take',
    'free',
    'renew',
    'beat',
    'delete',
    'collect',
  ],
};

/** Why `action` must not be done to this Lease. Undefined if it may, as far as its kind goes. */
export function whyRefused(lease: Lease, action: LeaseAction, force = false): string | undefined {
  const { name, namespace = '', uid, annotations = {} } = lease.metadata;
  const [what, ...allowed] = GUARDS[leaseKindOf(lease)];
  if (action === 'delete' && force) return undefined;
  if (action === 'delete' && !allowed.includes(action)) {
    return `${what}, which would be deleted with it: that needs --force, and "kubectl lease keep ${name}" saves them`;
  }
  if (!allowed.includes(action)) return what;
  if (!force && uid && SYSTEM_NAMESPACES.includes(namespace) && isForeign(lease))
    return 'it belongs to another program in a system namespace, so that needs --force';
  // Deleted, it would forget the work that has succeeded. An owner is deleted when it expires.
  if (
    annotations[ONCE_ANNOTATION] &&
    ['collect', 'remove', 'adopt'].includes(action) &&
    !isKind(lease, 'owner')
  )
    return 'it records a success of --once';
  return action === 'adopt' ? whyNoOwner(lease) : undefined;
}

function whyNoOwner(lease: Lease): string | undefined {
  const { annotations = {}, deletionTimestamp } = lease.metadata;
  if (deletionTimestamp) return 'it is being deleted';
  if (backingOf(lease).podUid !== undefined && !isKind(lease, 'owner')) return GUARDS.pod[0];
  return isShared(lease) && !annotations[STEPS_ANNOTATION] && !isExclusive(lease)
    ? undefined
    : 'it is a lock, or is not held in its own name';
}

/** Whether anyone may renew it: it is a pod's or an owner, or is held in its own name. */
export function isShared(lease: Lease): boolean {
  return isKind(lease, 'pod', 'owner') || holderOf(lease) === lease.metadata.name;
}

/** Whether `current` is still the heartbeat that `ours` was a write of. */
export function isSameHeartbeat(current: Lease, ours: Lease): boolean {
  // A later owner of this name has another client's dependents.
  if (isKind(current, 'owner') && current.metadata.uid !== ours.metadata.uid) return false;
  // Anyone may name the holder of a pod's Lease, so that says nothing of whose it is.
  return holderOf(current) === holderOf(ours) || isKind(current, 'pod');
}
