import { X509Certificate } from 'node:crypto';
import type { Deployment, WebhookConfiguration } from '../../../../shared/kube/kinds.js';
import { CERTIFICATE_SECRET } from '../../../../shared/lease/labels.js';
import { PRODUCT } from '../../../../shared/product.js';
import { formatDuration } from '../../../../shared/text/duration.js';
import { clusterTimeMs } from '../../../../shared/time/now.js';
import { fail, inspectServer, ok, type Checkup, type Finding } from './finding.js';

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
async function servingSecretName({ client, serverNamespace }: Checkup): Promise<string> {
  const deployment = await client.resource<Deployment>(DEPLOYMENT, serverNamespace).find(PRODUCT);
  const volumes = deployment?.spec?.template.spec?.volumes ?? [];
  return volumes.find(({ secret }) => secret)?.secret?.secretName ?? CERTIFICATE_SECRET;
}

export async function checkCertificate(
  checkup: Checkup,
  configuration: WebhookConfiguration | undefined,
): Promise<Finding> {
  const { client, serverNamespace } = checkup;
  const restore = `a running server restores it, unless it was given --tls-cert: ${inspectServer(checkup)}`;
  const authorities = certificatesIn(configuration?.webhooks?.[0]?.clientConfig.caBundle);
  if (authorities.length === 0) return fail('wrong caBundle: it holds no certificate', restore);
  const name = await servingSecretName(checkup);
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
