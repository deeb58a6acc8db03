import { X509Certificate } from 'node:crypto';
import type { Deployment, WebhookConfiguration } from '../../../../shared/kube/kinds.js';
import { CERTIFICATE_SECRET } from '../../../../shared/lease/labels.js';
import type { WebhookNames } from '../../../../shared/reaping/report.js';
import { formatDuration } from '../../../../shared/text/duration.js';
import { clusterTimeMs } from '../../../../shared/time/now.js';
import { inspectServer } from './advice.js';
import { fail, ok, type Checkup, type Finding } from './finding.js';

const DEPLOYMENT = { apiVersion: 'apps/v1', kind: 'Deployment', plural: 'deployments' };

function certificatesIn(base64: string | undefined): X509Certificate[] {
  const pem = Buffer.from(base64 ?? '', 'base64').toString();
  return (pem.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? []).flatMap(
    (block) => {
      try {
        return [new X509Certificate(block)];
      } catch {
        return [];
      }
    },
  );
}

/** A server that is given someone else's certificate has it mounted from a Secret. */
async function servingSecretName(
  { client, serverNamespace }: Checkup,
  names: WebhookNames,
): Promise<string> {
  const deployment = await client
    .resource<Deployment>(DEPLOYMENT, serverNamespace)
    .find(names.service);
  const volumes = deployment?.spec?.template.spec?.volumes ?? [];
  return (
    volumes.find(({ secret }) => secret)?.secret?.secretName ?? names.secret ?? CERTIFICATE_SECRET
  );
}

export async function checkCertificate(
  checkup: Checkup,
  names: WebhookNames,
  configuration: WebhookConfiguration | undefined,
): Promise<Finding> {
  const { client, serverNamespace } = checkup;
  const restore = `a running server restores it, unless it was given --tls-cert: ${inspectServer(checkup)}`;
  const { service, caBundle } = configuration?.webhooks?.[0]?.clientConfig ?? {};
  if (service && (service.name !== names.service || service.namespace !== serverNamespace)) {
    return fail(
      `MutatingWebhookConfiguration ${names.configuration} points at Service ${service.namespace}/${service.name}, and the server's is ${serverNamespace}/${names.service}`,
      "correct the configuration, or the server's --service",
    );
  }
  const authorities = certificatesIn(caBundle);
  if (authorities.length === 0) return fail('wrong caBundle: it holds no certificate', restore);
  const name = await servingSecretName(checkup, names);
  const secret = await client.secrets(serverNamespace).find(name);
  const chain = certificatesIn(secret?.data?.['tls.crt']);
  const [leaf] = chain;
  if (!leaf) return fail(`Secret ${serverNamespace}/${name} holds no certificate`, restore);
  if (!chain.some((link) => authorities.some((authority) => link.verify(authority.publicKey)))) {
    return fail(
      `wrong caBundle: it did not sign the certificate in Secret ${serverNamespace}/${name}`,
      restore,
    );
  }
  const leftMs = Date.parse(leaf.validTo) - clusterTimeMs(client.now());
  if (leftMs <= 0) return fail(`the certificate expired ${formatDuration(-leftMs)} ago`, restore);
  return ok(`it matches the caBundle, and is valid for ${formatDuration(leftMs)}`);
}
