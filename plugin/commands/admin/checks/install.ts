// Where the server is, and how it was set up.

import type { WebhookConfiguration } from '../../../../shared/kube/kinds.js';
import { CERTIFICATE_SECRET } from '../../../../shared/lease/labels.js';
import type { WebhookNames } from '../../../../shared/reaping/report.js';
import { KEY_PREFIX, PRODUCT } from '../../../../shared/product.js';
import { findServers, reaperFor } from '../../../../shared/store/servers.js';
import { APPLY, fail, ok, type Caller, type Checkup, type Finding } from './finding.js';

const WEBHOOK_NAME = `stamp.${KEY_PREFIX.slice(0, -1)}`;
const USUAL = { configuration: PRODUCT, service: PRODUCT, secret: CERTIFICATE_SECRET };

/** A server that has never led has written no report, but its webhook's configuration names it. */
async function findByWebhook(
  { client }: Caller,
  named: string | undefined,
): Promise<{ namespace: string; names: WebhookNames } | undefined> {
  const list = await client
    .webhookConfigurations()
    .list({})
    .catch(() => undefined);
  for (const { metadata, webhooks } of list?.items ?? []) {
    const service = webhooks?.find(({ name }) => name === WEBHOOK_NAME)?.clientConfig.service;
    if (!service || service.namespace !== (named ?? service.namespace)) continue;
    const names = { ...USUAL, configuration: metadata.name, service: service.name };
    return { namespace: service.namespace, names };
  }
  return undefined;
}

export async function locate(caller: Caller, named: string | undefined): Promise<Checkup> {
  const search = await findServers(caller.client, named, caller.namespace);
  const server = reaperFor(search, caller.namespace).server ?? search.servers[0];
  const report = server?.report;
  const found =
    report || !search.isComplete
      ? undefined
      : await findByWebhook(caller, server?.namespace ?? named);
  return {
    ...caller,
    serverNamespace: server?.namespace ?? found?.namespace ?? named ?? PRODUCT,
    server,
    report,
    isGuess: !server && !found && !search.isComplete,
    webhook: report ? report.webhook : (found?.names ?? USUAL),
  };
}

export function checkInstall(
  { serverNamespace, report, webhook }: Checkup,
  configuration: WebhookConfiguration | undefined,
): Finding {
  const only = report?.namespaces ? `, works only in ${report.namespaces.join(', ')},` : '';
  const where = `the server is in namespace ${serverNamespace}${only}`;
  if (!webhook) return ok(`${where} and has no webhook`);
  if (configuration) return ok(`${where} and its webhook is configured`);
  const absence = `there is no MutatingWebhookConfiguration ${webhook.configuration}`;
  return report
    ? fail(
        `${where} but ${absence}`,
        'create it, or give the server --webhook-configuration or --no-webhook',
      )
    : fail(`not installed: ${absence}. Locks work without it; reaping does not`, APPLY);
}
