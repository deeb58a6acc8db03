// The client library's models, in their wire form: its Dates are strings in JSON.

import type {
  CoreV1Event,
  V1Deployment,
  V1MutatingWebhookConfiguration,
  V1Pod,
  V1Secret,
} from '@kubernetes/client-node';
import type { KubeObject } from './objects.js';

type Wire<Model> = KubeObject & {
  readonly [Key in Exclude<keyof Model, keyof KubeObject>]?: NonNullable<Model[Key]> extends Date
    ? string
    : Model[Key];
};

export type Pod = Wire<V1Pod>;
export type Deployment = Wire<V1Deployment>;
export type Secret = Wire<V1Secret>;
export type Event = Wire<CoreV1Event>;
export type WebhookConfiguration = Wire<V1MutatingWebhookConfiguration>;
