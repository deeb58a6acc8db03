// Keeps the Secret that the replicas share, and the webhook configuration's caBundle, in order.
// Every replica does this. The writes are conditional, so one wins and the others read its result.

import { isConflict, messageOf } from '../../shared/kube/errors.js';
import { Informer } from '../../shared/kube/informer.js';
import type { Secret, WebhookConfiguration } from '../../shared/kube/kinds.js';
import type { KubeObject } from '../../shared/kube/objects.js';
import type { Resource } from '../../shared/kube/resource.js';
import { retry } from '../../shared/kube/retry.js';
import { CERTIFICATE_SECRET, MANAGED_BY_LABEL } from '../../shared/lease/labels.js';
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

const encode = (text: string): string => Buffer.from(text).toString('base64');

function pairIn(secret: Secret, stem: 'ca' | 'tls'): KeyPair {
  const read = (key: string): string => Buffer.from(secret.data?.[key] ?? '', 'base64').toString();
  return { cert: read(`${stem}.crt`), key: read(`${stem}.key`) };
}

export class SharedSecret {
  constructor(
    private readonly runtime: Runtime,
    private readonly present: (leaf: KeyPair) => void,
    private readonly signal: AbortSignal,
  ) {}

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
      watch(client.secrets(options.namespace), CERTIFICATE_SECRET),
      watch(client.webhookConfigurations(), PRODUCT),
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
      const configuration = await client.webhookConfigurations().find(PRODUCT, this.#call());
      if (configuration) await this.#trust(configuration, pairIn(secret, 'ca').cert);
    } finally {
      this.present(pairIn(secret, 'tls'));
    }
    return this.#dueMs(secret) - clusterTimeMs(client.now());
  }

  #dueMs(secret: Secret): number {
    const { namespace, leafValiditySeconds } = this.runtime.options;
    const authority = pairIn(secret, 'ca');
    return Math.min(
      authorityDueMs(authority),
      leafDueMs(pairIn(secret, 'tls'), authority, hostsFor(namespace), leafValiditySeconds * 1000),
    );
  }

  async #currentSecret(): Promise<Secret> {
    const { client, log, options } = this.runtime;
    const secrets = client.secrets(options.namespace);
    const secret = (await secrets.find(CERTIFICATE_SECRET, this.#call())) ?? {
      apiVersion: 'v1',
      kind: 'Secret',
      type: 'kubernetes.io/tls',
      metadata: { name: CERTIFICATE_SECRET, labels: { [MANAGED_BY_LABEL]: PRODUCT } },
    };
    // The API server is the one that checks the dates, so its clock counts.
    const nowMs = clusterTimeMs(client.now());
    if (this.#dueMs(secret) > nowMs) return secret;

    const newAuthority = authorityDueMs(pairIn(secret, 'ca')) <= nowMs;
    const authority = newAuthority ? await issueAuthority(nowMs) : pairIn(secret, 'ca');
    const validityMs = options.leafValiditySeconds * 1000;
    const leaf = await issueLeaf(authority, hostsFor(options.namespace), nowMs, validityMs);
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

  async #trust(configuration: WebhookConfiguration, authority: string): Promise<void> {
    const { client, log } = this.runtime;
    const caBundle = encode(authority);
    const webhooks = (configuration.webhooks ?? [])
      .filter(({ clientConfig }) => clientConfig.caBundle !== caBundle)
      .map(({ name }) => ({ name, clientConfig: { caBundle } }));
    if (webhooks.length === 0) return;
    const metadata = { resourceVersion: configuration.metadata.resourceVersion };
    await client.webhookConfigurations().patch(PRODUCT, { metadata, webhooks }, this.#call());
    log.info('set the caBundle');
  }

  #call(): { signal: AbortSignal; timeoutMs: number } {
    return { signal: this.signal, timeoutMs: REQUEST_TIMEOUT_MS };
  }
}
