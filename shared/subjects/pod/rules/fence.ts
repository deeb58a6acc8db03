// Where the server's admission policy is stricter than a pod's own rules, because it cannot see the
// pod. manifests/chart/fence/policy.yaml is what the API server enforces.

import type { Labels } from '../../../kube/objects.js';
import type { Backing } from '../../../lease/kind.js';
import { givesConsent } from '../../rules/consent.js';

export function fenceAllowsEviction(namespace: Labels | undefined): boolean {
  return givesConsent(namespace);
}

export function fenceAllowsStamp(backing: Backing, namespace: Labels | undefined): boolean {
  return backing.labelled || !backing.heldByOther || givesConsent(namespace);
}
