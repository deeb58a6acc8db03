import { formatDuration } from '../../shared/lease/duration.js';
import { clusterTimeMs } from '../../shared/lease/expiry.js';
import { fail, ok, type Finding, type Patient } from './finding.js';

const OLDEST_MINOR = 30;
const NOTABLE_SKEW_MS = 2000;

export async function checkVersion({ client }: Patient): Promise<Finding> {
  const { transport } = client;
  const { gitVersion = '' } = await transport.json<{ gitVersion?: string }>({
    method: 'GET',
    path: '/version',
  });
  const text = `Kubernetes ${gitVersion} at ${transport.connection.server.origin}`;
  const minor = Number(/^v1\.(\d+)/.exec(gitVersion)?.[1]);
  return minor < OLDEST_MINOR
    ? fail(`${text} is too old`, `use 1.${OLDEST_MINOR} or later`)
    : ok(text);
}

export function checkClock({ client }: Patient): Finding {
  const now = client.now();
  if (now.serverMs === undefined) {
    return {
      grade: 'warn',
      text: 'the API server sends no Date header, so an expiry can be proven only by watching it',
      fix: 'have the proxy in front of the API server pass that header on',
    };
  }
  const skewMs = now.wallMs - clusterTimeMs(now);
  if (Math.abs(skewMs) < NOTABLE_SKEW_MS)
    return ok("this machine's clock agrees with the API server's");
  return {
    grade: 'warn',
    text: `this machine's clock is ${formatDuration(Math.abs(skewMs))} ${skewMs > 0 ? 'ahead of' : 'behind'} the API server's; locks stay safe, but other programs may misread your renewals`,
    fix: 'turn on time synchronisation',
  };
}
