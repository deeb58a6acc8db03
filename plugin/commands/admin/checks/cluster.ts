import { unlessForbidden } from '../../../../shared/kube/retry.js';
import { whoAmI } from '../../../../shared/kube/reviews.js';
import { describeSkew } from '../../../../shared/store/wording.js';
import { clusterTimeMs } from '../../../../shared/time/now.js';
import { fail, ok, type Caller, type Finding } from './finding.js';

const OLDEST_MINOR = 30;
const NOTABLE_SKEW_MS = 2000;

export async function checkVersion({ client }: Caller): Promise<Finding> {
  const { transport } = client;
  const { gitVersion = '' } = await client.json<{ gitVersion?: string }>({
    method: 'GET',
    path: '/version',
  });
  const text = `Kubernetes ${gitVersion} at ${transport.connection.server.origin}`;
  const minor = Number(/^v1\.(\d+)/.exec(gitVersion)?.[1]);
  return minor < OLDEST_MINOR
    ? fail(`${text} is too old`, `use 1.${OLDEST_MINOR} or later`)
    : ok(text);
}

export async function checkClock({ client }: Caller): Promise<Finding> {
  await whoAmI(client).catch(unlessForbidden);
  const now = client.now();
  if (now.serverMs === undefined) {
    return {
      grade: 'warn',
      text: 'the API server does not tell you its time, so an expiry is proven only by watching it',
      fix: 'ask for the right to create selfsubjectreviews, which every user has by default',
    };
  }
  const ownMs = now.wallMs - clusterTimeMs(now);
  const proxyMs = (now.headerMs ?? now.serverMs) - now.serverMs;
  const problems = [
    Math.abs(proxyMs) >= NOTABLE_SKEW_MS &&
      `a proxy's clock is ${describeSkew(proxyMs)}; no lock rests on it, but "list" may show wrong times`,
    Math.abs(ownMs) >= NOTABLE_SKEW_MS &&
      `this machine's clock is ${describeSkew(ownMs)}; locks stay safe, but other programs may misread your renewals`,
  ].filter((text) => text !== false);
  if (problems.length === 0) return ok("this machine's clock agrees with the API server's");
  return { grade: 'warn', text: problems.join('; '), fix: 'turn on time synchronisation there' };
}
