// The kinds that we read or write, besides Leases.

import type {
  CoreV1Event,
  User,
  V1ClusterRole,
  V1Deployment,
  V1MutatingWebhookConfiguration,
  V1Namespace,
  V1Pod,
  V1RoleBinding,
  V1Secret,
} from '@kubernetes/client-node';
import type { KubeObject, Wire } from './objects.js';

/** The API group of roles and their bindings. */
export const RBAC = 'rbac.authorization.k8s.io';

type Kind<Model> = KubeObject & Partial<Wire<Omit<Model, keyof KubeObject>>>;

export type Pod = Kind<V1Pod>;
export type Namespace = Kind<V1Namespace>;
export type RoleBinding = Kind<V1RoleBinding>;
export type ClusterRole = Kind<V1ClusterRole>;
export type Deployment = Kind<V1Deployment>;
export type Secret = Kind<V1Secret>;
export type Event = Kind<CoreV1Event>;
export type WebhookConfiguration = Kind<V1MutatingWebhookConfiguration>;
export type KubeConfigUser = User;
