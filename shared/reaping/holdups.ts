// Why a Namespace that was armed does not go: it is stuck terminating, or nothing will ever delete it. Pure.

import type { KubeObject, Metadata } from '../kube/objects.js';
import { ARMED_LABEL } from '../lease/labels.js';
import { ARMING } from '../subjects/namespace/rules/mark.js';
import { NAMESPACE_RULES } from '../subjects/namespace/rules/reaping.js';
import { isNotedKept, notedTtlSeconds } from '../subjects/rules/note.js';
import type { Surroundings } from '../subjects/rules/reaping.js';

/** The causes are values of a metric's label, and of `reaper status -o json`. */
export interface Holdup {
  readonly cause:
    | 'api'
    | 'webhook'
    | 'finalizer'
    | 'content'
    | 'unknown'
    | 'half-armed'
    | 'no-lease'
    | 'no-mark'
    | 'no-rolebinding';
  /** Of the APIService, the webhook, the finalizer, or the resource that remains. */
  readonly name?: string;
}

/** What a Namespace says of its own deletion. */
interface Terminating extends KubeObject {
  readonly spec?: { readonly finalizers?: readonly string[] };
  readonly status?: {
    readonly conditions?: readonly { type: string; status: string; message?: string }[];
  };
}

/** Kubernetes keeps this on a Namespace until the dependents that block it have gone. */
export const FOREGROUND_FINALIZER = 'foregroundDeletion';

/** A tenant can give its objects any number of finalizers. */
const MAX_HOLDUPS = 10;

/** The namespace controller gives these only in the text of its conditions. */
const IN_CONDITIONS: readonly (readonly [Holdup['cause'], string, RegExp])[] = [
  ['api', 'NamespaceDeletionDiscoveryFailure', /(?<=APIs: |, )([\w.-]{1,253})\/(\w{1,63})(?=: )/g],
  ['webhook', 'NamespaceDeletionContentFailure', /(?<=webhook ")[\w.-]{1,253}(?=")/g],
  ['finalizer', 'NamespaceFinalizersRemaining', /(?<= )[\w./-]{1,317}(?= in \d+ resource)/g],
  ['content', 'NamespaceContentRemaining', /(?<= )[\w.-]{1,317}?(?=\.? has \d+ resource)/g],
];

/** Whether the Namespace itself shows that somebody has armed it, or has begun to. */
export function hasBeenArmed(metadata: Metadata): boolean {
  const isLabelled = [metadata.uid, ARMING].includes(metadata.labels?.[ARMED_LABEL] ?? '');
  return isLabelled || notedTtlSeconds(metadata) > 0 || isNotedKept(metadata);
}

/** What a terminating Namespace waits for. What remains in it counts only if nothing else explains that. */
export function holdupsOfDeletion({ metadata, spec, status }: Terminating): Holdup[] {
  const reported = IN_CONDITIONS.flatMap(([cause, type, pattern]) => {
    const condition = status?.conditions?.find((one) => one.type === type && one.status === 'True');
    return [...(condition?.message ?? '').matchAll(pattern)].map(([name, group, version]) => ({
      cause,
      name: cause === 'api' ? `${version}.${group}` : name,
    }));
  });
  // `kubernetes` is the namespace controller's, for which the conditions speak.
  const own = [...(metadata.finalizers ?? []), ...(spec?.finalizers ?? [])]
    .filter((name) => name !== 'kubernetes')
    .map((name): Holdup => ({ cause: 'finalizer', name }));
  const all = new Map([...reported, ...own].map((one) => [`${one.cause} ${one.name}`, one]));
  const causes = [...all.values()].filter(({ cause }) => cause !== 'content');
  const found = causes.length > 0 ? causes : [...all.values()];
  return found.length > 0 ? found.slice(0, MAX_HOLDUPS) : [{ cause: 'unknown' }];
}

/** Why the reaper's rules will never delete a Namespace that was armed, and that nobody has kept. */
export function holdupOfArming(facts: Surroundings, isBound = false): Holdup | undefined {
  const { namespace, lease } = facts;
  const standing = NAMESPACE_RULES.standingIn(facts);
  if (!namespace || standing.kind !== 'spare') return undefined;
  if (standing.why === 'no Lease') return { cause: 'no-lease' };
  if (standing.why !== 'not armed') return undefined;
  if (namespace.labels?.[ARMED_LABEL] === ARMING) return { cause: 'half-armed' };
  // `kubectl replace` strips the note too, and then only the Lease remembers.
  if (lease?.saysKept) return undefined;
  const isRemembered = lease?.namespaceUid !== undefined && lease.namespaceUid === namespace.uid;
  // If that has gone too, the RoleBinding does. A copy has one as well, with its original's mark.
  const isOnlyBound = isBound && !lease && namespace.labels?.[ARMED_LABEL] === undefined;
  return isRemembered || isOnlyBound || hasBeenArmed(namespace) ? { cause: 'no-mark' } : undefined;
}
