// Where the server is, and how it was set up.

import type { WebhookConfiguration } from '../../../../shared/kube/kinds.js';
import { CERTIFICATE_SECRET } from '../../../../shared/lease/labels.js';
import { PRODUCT } from '../../../../shared/product.js';
import {
  findServers,
  findWebhooks,
  reaperFor,
  servesOnlyItself,
} from '../../../../shared/store/servers.js';
import { APPLY, fail, ok, type Caller, type Checkup, type Finding } from './finding.js';

const USUAL = { configuration: PRODUCT, service: PRODUCT, secret: CERTIFICATE_SECRET };

export async function locate(caller: Caller, named: string | undefined): Promise<Checkup> {
  const { client, namespace } = caller;
  const search = await findServers(client, named, namespace);
  const server =
    reaperFor(search, namespace).server ??
    search.servers.find((one) => one.namespace === namespace || !servesOnlyItself(one));
  const report = server?.report;
  // A server that has never led has written no report, but its webhook's configuration names it.
  const webhooks = report ? [] : await findWebhooks(client).catch(() => undefined);
  const home = server?.namespace ?? named;
  const found = webhooks?.find((one) => one.namespace === (home ?? one.namespace));
  return {
    ...caller,
    serverNamespace: home ?? found?.namespace ?? PRODUCT,
    server,
    report,
    unconfirmed: search.unconfirmed,
    isGuess: !server && !found && !search.isComplete,
    webhook: report ? report.webhook : { ...USUAL, ...found },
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
