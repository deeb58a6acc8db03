import type { V1LeaseSpec } from '@kubernetes/client-node';
import type { KubeObject, Wire } from '../kube/objects.js';
import { EXCLUSIVE_ANNOTATION } from './labels.js';

export type LeaseSpec = Wire<V1LeaseSpec>;

export interface Lease extends KubeObject {
  readonly spec?: LeaseSpec;
}

export function blankLease(namespace: string, name: string): Lease {
  return { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata: { name, namespace } };
}

/** Ties an annotation to one hold. Other programs keep our annotations when they take a Lease. */
export function holdNote({ acquireTime, holderIdentity }: LeaseSpec = {}): string {
  return `${acquireTime} ${holderIdentity}`;
}

/** Its holder keeps out the callers of every slot, who wait for it whatever number they ask for. */
export function isExclusive(lease: Lease): boolean {
  return lease.metadata.annotations?.[EXCLUSIVE_ANNOTATION] === holdNote(lease.spec);
}
