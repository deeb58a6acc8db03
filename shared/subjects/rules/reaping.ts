// What the reaper asks of each kind of subject. It applies the rest of its conditions itself.

import type { Metadata } from '../../kube/objects.js';
import type { Backing, SubjectKind } from '../../lease/kind.js';
import type { PodConsent } from './consent.js';

/** Nothing is armed by a member. */
export type ArmedKind = Exclude<SubjectKind, 'member'>;

/** What a Lease says that it keeps alive. */
export interface LeaseClaims {
  readonly uid: string | undefined;
  /** Infinity if it never expires. */
  readonly durationMs: number;
  readonly backing: Backing;
  /** It owns objects, and is itself what the reaper deletes. */
  readonly isOwner: boolean;
  /** The UID of the Namespace whose heartbeat it is. */
  readonly namespaceUid: string | undefined;
  /** `keep` was run on that Namespace. It saves nothing, and only explains a missing mark. */
  readonly saysKept?: boolean;
}

export interface PodRecord {
  readonly uid: string | undefined;
  /** What the pod itself says. */
  readonly consent: PodConsent | undefined;
  /** The ttl in its note. */
  readonly notedMs?: number;
  readonly terminating: boolean;
  /** When this leader first saw it consent, or last saw its Lease disappear (monotonic). */
  observedAtMs: number;
}

/** What is known at one Lease's name. Each is undefined if there is none, or none has been seen. */
export interface Surroundings {
  readonly lease: LeaseClaims | undefined;
  /** The pod of that name. */
  readonly pod?: PodRecord | undefined;
  readonly namespace: Metadata | undefined;
  /** A server runs in that Namespace. */
  readonly isServers?: boolean | undefined;
}

export interface Spare {
  readonly kind: 'spare';
  readonly why:
    'terminating' | 'vetoed' | 'no consent' | 'no Lease' | 'protected' | 'kept' | 'not armed';
}

export type Standing =
  | Spare
  /** It goes once its Lease has expired, and has been silent for at least `minMs`. */
  | { readonly kind: 'armed'; readonly action: 'delete' | 'evict'; readonly minMs?: number }
  /** It consents, but has had no Lease of its own since this monotonic time. */
  | {
      readonly kind: 'unleased';
      readonly action: 'delete' | 'evict';
      readonly minMs?: number;
      readonly sinceMs: number;
    };

export interface LeaseName {
  readonly namespace: string;
  readonly name: string;
}

export interface SubjectRules {
  /** The kind of the object that the reaper deletes. */
  readonly deletes: 'Pod' | 'Lease' | 'Namespace';
  /** Whether a Lease of this name, or the lack of one, can bear on such a subject. */
  concerns(name: string, lease: LeaseClaims | undefined): boolean;
  /** The UID of what would be deleted. */
  uidIn(facts: Surroundings): string | undefined;
  /** Condition 1: whether it consents, and whether the Lease is its own. */
  standingIn(facts: Surroundings): Standing;
  /** Such as "the heartbeat of pod web". */
  describeLease(lease: LeaseName): string;
  /** Follows "Deleted". `limit` is the silence that it took. */
  describeExpiry(lease: LeaseName, limit: string): string;
}

export function spare(why: Spare['why']): Spare {
  return { kind: 'spare', why };
}
