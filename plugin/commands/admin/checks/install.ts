// Where the server is, and how it was set up.

import { hasStatus } from '../../../../shared/kube/errors.js';
import type { WebhookConfiguration } from '../../../../shared/kube/kinds.js';
import { CERTIFICATE_SECRET } from '../../../../shared/lease/labels.js';
import { PRODUCT } from '../../../../shared/product.js';
import { listNamespaces } from '../../../../shared/reaping/anonymity.js';
import {
  accountIn,
  findInstallRole,
  findServers,
  findWebhooks,
  installIn,
  reaperFor,
  servesOnlyItself,
} from '../../../../shared/store/servers.js';
import { HOW_TO_INSTALL, howToReapply } from './advice.js';
import { fail, ok, type Caller, type Checkup, type Finding } from './finding.js';

/** The Service, the account and the webhook's configuration are installed under one name. */
function installedName(role: Checkup['role'], serverNamespace: string): string {
  const install = role && installIn(role);
  return install?.namespace === serverNamespace ? install.account : PRODUCT;
}

export async function locate(caller: Caller, named: string | undefined): Promise<Checkup> {
  const { client, namespace } = caller;
  const [search, role] = await Promise.all([
    findServers(client, named, namespace),
    findInstallRole(client).catch(() => undefined),
  ]);
  const server =
    reaperFor(search, namespace).server ??
    search.servers.find((one) => one.namespace === namespace || !servesOnlyItself(one));
  const report = server?.report;
  // A server that has never led has written no report, but its webhook's configuration names it.
  const webhooks = report ? [] : await findWebhooks(client).catch(() => undefined);
  const home = server?.namespace ?? named;
  const found = webhooks?.find((one) => one.namespace === (home ?? one.namespace));
  const serverNamespace = home ?? found?.namespace ?? PRODUCT;
  const name = found?.service ?? installedName(role, serverNamespace);
  const usual = {
    configuration: found?.configuration ?? name,
    service: name,
    secret: CERTIFICATE_SECRET.replace(PRODUCT, name),
  };
  return {
    ...caller,
    serverNamespace,
    account: accountIn(report) ?? { namespace: serverNamespace, name },
    role,
    server,
    report,
    unconfirmed: search.unconfirmed,
    isGuess: !server && !found && !search.isComplete,
    webhook: report ? report.webhook : usual,
  };
}

export async function checkInstall(
  checkup: Checkup,
  pending: Promise<WebhookConfiguration | undefined>,
): Promise<Finding> {
  const { serverNamespace, server, report, webhook } = checkup;
  const only = report?.namespaces ? `, works only in ${listNamespaces(report.namespaces)},` : '';
  const where = `the server is in namespace ${serverNamespace}${only}`;
  if (!webhook) return ok(`${where} and has no webhook`);
  const configuration = await pending.catch((error: unknown) => {
    if (server && hasStatus(error, 403)) return 'forbidden' as const;
    throw error;
  });
  if (configuration === 'forbidden') return ok(where.replace(/,$/, ''));
  if (configuration) return ok(`${where} and its webhook is configured`);
  const absence = `there is no MutatingWebhookConfiguration ${webhook.configuration}`;
  if (report ?? checkup.role)
    return fail(
      `${where} but ${absence}`,
      `${await howToReapply(checkup)}; or give the server --webhook-configuration or --no-webhook`,
    );
  return fail(`not installed: ${absence}. Locks work without it; reaping does not`, HOW_TO_INSTALL);
}
