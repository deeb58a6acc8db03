// Keeps the Secret that the replicas share, and the webhook configuration's caBundle, in order.
// Every replica does this. The writes are conditional, so one wins and the others read its result.

import { isConflict, messageOf } from '../../shared/kube/errors.js';
import { Informer } from '../../shared/kube/informer.js';
import type { Secret, WebhookConfiguration } from '../../shared/kube/kinds.js';
import type { KubeObject } from '../../shared/kube/objects.js';
import type { Resource } from '../../shared/kube/resource.js';
import { retry } from '../../shared/kube/retry.js';
import { MANAGED_BY_LABEL } from '../../shared/lease/labels.js';
import type { WebhookNames } from '../../shared/reaping/report.js';
import { PRODUCT } from '../../shared/product.js';
import { clusterTimeMs } from '../../shared/time/now.js';
import { Notifier } from '../../shared/time/signals.js';
import { watchOptions, type Runtime } from '../runtime.js';
import { issueAuthority, issueLeaf, type KeyPair } from './issuer.js';
import { authorityDueMs, hostsFor, leafDueMs } from './renewal.js';

const RECHECK_MS = 600_000;
const REQUEST_TIMEOUT_MS = 5000;
/** Bounds the rate of writes if another program keeps undoing ours. */
const PAUSE_MS = 200;

type Webhook = NonNullable<WebhookConfiguration['webhooks']>[number];

const encode = (text: string): string => Buffer.from(text).toString('base64');

function pairIn(secret: Secret, stem: 'ca' | 'tls'): KeyPair {
  const read = (key: string): string => Buffer.from(secret.data?.[key] ?? '', 'base64').toString();
  return { cert: read(`${stem}.crt`), key: read(`${stem}.key`) };
}

export class SharedSecret {
  readonly #hosts: string[];
  #complaint: string | undefined;

  constructor(
    private readonly runtime: Runtime,
    private readonly names: WebhookNames & { readonly secret: string },
    private readonly present: (leaf: KeyPair) => void,
    private readonly signal: AbortSignal,
  ) {
    this.#hosts = hostsFor(runtime.options.namespace, names.service);
  }

  /** Serves the stored certificate if there is one, or else one of its own, and writes nothing. */
  async borrow(): Promise<void> {
    const { client, options } = this.runtime;
    try {
      const secret = await client.secrets(options.namespace).get(this.names.secret, this.#call());
      this.present(pairIn(secret, 'tls'));
    } catch {
      const nowMs = clusterTimeMs(client.now());
      const validityMs = options.leafValiditySeconds * 1000;
      this.present(await issueLeaf(await issueAuthority(nowMs), this.#hosts, nowMs, validityMs));
    }
  }

  async run(): Promise<void> {
    const { runtime, signal } = this;
    const { client, options } = runtime;
    const notifier = new Notifier(client.clock);
    const watch = (resource: Resource<KubeObject>, name: string): Promise<void> =>
      new Informer(resource, {
        ...watchOptions(runtime, resource.type.plural),
        name,
        transform: ({ metadata }) => metadata.resourceVersion,
        onChange: notifier.notify,
      }).run(signal);
    await Promise.all([
      watch(client.secrets(options.namespace), this.names.secret),
      watch(client.webhookConfigurations(), this.names.configuration),
      this.#keep(notifier),
    ]);
  }

  async #keep(notifier: Notifier): Promise<void> {
    const { signal } = this;
    const { client, log } = this.runtime;
    const onError = (error: unknown): void => {
      if (!isConflict(error))
        log.warn({ error: messageOf(error) }, 'cannot update the certificates');
    };
    const policy = { signal, onError, isFinal: () => false };
    while (!signal.aborted) {
      const dueInMs = await retry(client.clock, () => this.#reconcile(), policy).catch(() => 0);
      await client.clock.sleep(PAUSE_MS, signal);
      await notifier.wait(Math.min(dueInMs, RECHECK_MS), signal);
    }
  }

  /** Returns the time until the next renewal. */
  async #reconcile(): Promise<number> {
    const { client } = this.runtime;
    const secret = await this.#currentSecret();
    try {
      const configuration = await client
        .webhookConfigurations()
        .find(this.names.configuration, this.#call());
      await this.#trust(configuration, pairIn(secret, 'ca').cert);
    } finally {
      this.present(pairIn(secret, 'tls'));
    }
    return this.#dueMs(secret) - clusterTimeMs(client.now());
  }

  #dueMs(secret: Secret): number {
    const { leafValiditySeconds } = this.runtime.options;
    const authority = pairIn(secret, 'ca');
    return Math.min(
      authorityDueMs(authority),
      leafDueMs(pairIn(secret, 'tls'), authority, this.#hosts, leafValiditySeconds * 1000),
    );
  }

  async #currentSecret(): Promise<Secret> {
    const { client, log, options } = this.runtime;
    const secrets = client.secrets(options.namespace);
    const secret = (await secrets.find(this.names.secret, this.#call())) ?? {
      apiVersion: 'v1',
      kind: 'Secret',
      type: 'kubernetes.io/tls',
      metadata: { name: this.names.secret, labels: { [MANAGED_BY_LABEL]: PRODUCT } },
    };
    // The API server is the one that checks the dates, so its clock counts.
    const nowMs = clusterTimeMs(client.now());
    if (this.#dueMs(secret) > nowMs) return secret;

    const newAuthority = authorityDueMs(pairIn(secret, 'ca')) <= nowMs;
    const authority = newAuthority ? await issueAuthority(nowMs) : pairIn(secret, 'ca');
    const validityMs = options.leafValiditySeconds * 1000;
    const leaf = await issueLeaf(authority, this.#hosts, nowMs, validityMs);
    const data = {
      ...secret.data,
      'ca.crt': encode(authority.cert),
      'ca.key': encode(authority.key),
      'tls.crt': encode(leaf.cert),
      'tls.key': encode(leaf.key),
    };
    const saved = await secrets.save({ ...secret, data }, this.#call());
    log.info({ newAuthority }, 'issued a certificate');
    return saved;
  }

  /** Another install's webhook is left alone, or the two would undo each other's caBundle. */
  #pointsHere({ clientConfig: { service, url = '' } }: Webhook): boolean {
    if (!service) return URL.canParse(url) && this.#hosts.includes(new URL(url).hostname);
    const { namespace } = this.runtime.options;
    return service.name === this.names.service && service.namespace === namespace;
  }

  async #trust(configuration: WebhookConfiguration | undefined, authority: string): Promise<void> {
    const { client, log, options } = this.runtime;
    const { configuration: name, service } = this.names;
    const ours = configuration?.webhooks?.filter((webhook) => this.#pointsHere(webhook)) ?? [];
    if (!configuration || ours.length === 0) {
      const complaint = configuration
        ? `MutatingWebhookConfiguration ${name} does not point at Service ${options.namespace}/${service}: see --service`
        : `there is no MutatingWebhookConfiguration ${name}: see --webhook-configuration`;
      if (complaint !== this.#complaint) log.warn({ error: complaint }, 'cannot set the caBundle');
      this.#complaint = complaint;
      return;
    }
    this.#complaint = undefined;
    const caBundle = encode(authority);
    const webhooks = ours
      .filter(({ clientConfig }) => clientConfig.caBundle !== caBundle)
      .map(({ name }) => ({ name, clientConfig: { caBundle } }));
    if (webhooks.length === 0) return;
    const metadata = { resourceVersion: configuration.metadata.resourceVersion };
    await client.webhookConfigurations().patch(name, { metadata, webhooks }, this.#call());
    log.info('set the caBundle');
  }

  #call(): { signal: AbortSignal; timeoutMs: number } {
    return { signal: this.signal, timeoutMs: REQUEST_TIMEOUT_MS };
  }
}
