import type { Now } from '../lease/expiry.js';
import type { Lease } from '../lease/lease.js';
import type { Transport } from './http/transport.js';
import type { Event, Pod, Secret, WebhookConfiguration } from './kinds.js';
import type { KubeObject } from './objects.js';
import { Resource, type ResourceType } from './resource.js';

const LEASE = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', plural: 'leases' };
const POD = { apiVersion: 'v1', kind: 'Pod', plural: 'pods' };
const NAMESPACE = { apiVersion: 'v1', kind: 'Namespace', plural: 'namespaces', metadataOnly: true };
const SECRET = { apiVersion: 'v1', kind: 'Secret', plural: 'secrets' };
/** Core Events, because the built-in `edit` role may not create events.k8s.io ones. */
const EVENT = { apiVersion: 'v1', kind: 'Event', plural: 'events' };
const WEBHOOK_CONFIGURATION = {
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'MutatingWebhookConfiguration',
  plural: 'mutatingwebhookconfigurations',
};

/** The kinds of object that the product uses. An undefined namespace means all of them. */
export class Client {
  constructor(
    readonly transport: Transport,
    /** The API server checks every write, and stores none. */
    readonly dryRun = false,
  ) {}

  now(): Now {
    return this.transport.now();
  }

  resource<T extends KubeObject>(type: ResourceType, namespace: string | undefined): Resource<T> {
    return new Resource<T>(this.transport, type, namespace, this.dryRun);
  }

  leases(namespace: string | undefined): Resource<Lease> {
    return this.resource(LEASE, namespace);
  }

  /** Metadata only. */
  pods(namespace: string | undefined): Resource<KubeObject> {
    return this.resource({ ...POD, metadataOnly: true }, namespace);
  }

  wholePods(namespace: string): Resource<Pod> {
    return this.resource(POD, namespace);
  }

  namespaces(): Resource<KubeObject> {
    return this.resource(NAMESPACE, undefined);
  }

  secrets(namespace: string): Resource<Secret> {
    return this.resource(SECRET, namespace);
  }

  events(namespace: string): Resource<Event> {
    return this.resource(EVENT, namespace);
  }

  webhookConfigurations(): Resource<WebhookConfiguration> {
    return this.resource(WEBHOOK_CONFIGURATION, undefined);
  }
}
