import type { Clock } from '../time/clock.js';
import type { Now } from '../time/now.js';
import { hasStatus, isUnknownOutcome, NetworkError, UnsentError } from './errors.js';
import type { Request, Transport } from './http/transport.js';
import type { Event, Namespace, Pod, Secret, WebhookConfiguration } from './kinds.js';
import type { KubeObject } from './objects.js';
import { Resource, type ResourceType } from './resource.js';
import { RequestHistory, retry, type Attempt } from './retry.js';

const POD = { apiVersion: 'v1', kind: 'Pod', plural: 'pods' };
/**
 * A Namespace cannot go while an APIService or a fail-closed webhook points at its deleted Service.
 * If it owns that object, and is deleted in the background, each waits for the other for ever.
 */
const NAMESPACE: ResourceType = {
  apiVersion: 'v1',
  kind: 'Namespace',
  plural: 'namespaces',
  metadataOnly: true,
  propagationPolicy: 'Foreground',
};
const SECRET = { apiVersion: 'v1', kind: 'Secret', plural: 'secrets' };
/** Core Events, because the built-in `edit` role may not create events.k8s.io ones. */
const EVENT = { apiVersion: 'v1', kind: 'Event', plural: 'events' };
const WEBHOOK_CONFIGURATION = {
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'MutatingWebhookConfiguration',
  plural: 'mutatingwebhookconfigurations',
};

/** As in client-go. */
const MAX_ATTEMPTS = 11;
/** A read that has gone unanswered this long may have landed on a server that hangs. */
const HEDGE_MS = 2000;

/** Sends requests under the retry policy. An undefined namespace means all of them. */
export class KubeClient {
  readonly clock: Clock;
  readonly #history: RequestHistory;

  constructor(
    readonly transport: Transport,
    /** The API server checks every write, and stores none. */
    readonly dryRun = false,
  ) {
    this.clock = transport.clock;
    this.#history = new RequestHistory(this.clock);
  }

  now(): Now {
    return this.transport.serverClock.now();
  }

  /** A write that got no clear answer may have been applied, so only its caller may repeat it. */
  send(request: Request): Promise<string> {
    if (request.once) return this.#attempt(request);
    const isRead = request.method === 'GET';
    const withinMs = request.timeoutMs ?? this.transport.timeoutMs;
    let endMs: number | undefined;
    const attempt = ({ signal }: Attempt): Promise<string> => {
      const timeoutMs = endMs ? Math.max(0, endMs - this.clock.monotonicMs()) : request.timeoutMs;
      endMs ??= this.clock.monotonicMs() + withinMs;
      return this.#attempt({ ...request, signal, timeoutMs, wholeTimeoutMs: withinMs });
    };
    return retry(this.clock, attempt, {
      signal: request.signal,
      withinMs,
      neededWithinMs: request.neededWithinMs,
      onBackoff: request.onBackoff,
      maxAttempts: MAX_ATTEMPTS,
      maxBackoffMs: 500,
      hedgeMs: isRead && !request.isHedged ? HEDGE_MS : undefined,
      isFinal: (error) =>
        !(error instanceof UnsentError) &&
        !hasStatus(error, 429) &&
        !(isRead && isUnknownOutcome(error)),
    });
  }

  async json<T>(request: Request): Promise<T> {
    const body = await this.send(request);
    try {
      return JSON.parse(body) as T;
    } catch {
      throw this.notKubernetes('did not answer in JSON');
    }
  }

  notKubernetes(what: string): NetworkError {
    const { origin } = this.transport.connection.server;
    return new NetworkError(`${origin} ${what}: is it a Kubernetes API server?`, true);
  }

  async #attempt(request: Request): Promise<string> {
    const key = `${request.onChunk ? 'WATCH' : request.method} ${request.path}`;
    try {
      const body = await this.transport.send(request);
      this.#history.succeeded(key);
      return body;
    } catch (error) {
      if (hasStatus(error, 404, 409) && error.kind) this.#history.succeeded(key);
      this.#history.failed(key, error);
      throw error;
    }
  }

  resource<T extends KubeObject>(type: ResourceType, namespace: string | undefined): Resource<T> {
    return new Resource<T>(this, type, namespace);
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

  wholeNamespaces(): Resource<Namespace> {
    return this.resource({ ...NAMESPACE, metadataOnly: false }, undefined);
  }

  secrets(namespace: string): Resource<Secret> {
    return this.resource(SECRET, namespace);
  }

  events(namespace: string | undefined): Resource<Event> {
    return this.resource(EVENT, namespace);
  }

  webhookConfigurations(): Resource<WebhookConfiguration> {
    return this.resource(WEBHOOK_CONFIGURATION, undefined);
  }
}
