import { value } from '../../../shared/flags/flag.js';
import { hasStatus, messageOf } from '../../../shared/kube/errors.js';
import { PRODUCT } from '../../../shared/product.js';
import { checkNamespace } from '../../../shared/text/names.js';
import { openCluster } from '../../cli/cluster.js';
import { defineCommand } from '../../cli/command.js';
import { EXIT } from '../../cli/exit.js';
import { escapeText } from '../../output/escape.js';
import type { Streams } from '../../output/streams.js';
import { paint } from '../../output/table.js';
import { serverNamespace } from '../reaping.js';
import { checkCertificate } from './checks/certificate.js';
import { checkClock, checkVersion } from './checks/cluster.js';
import { fail, type Checkup, type Finding } from './checks/finding.js';
import { checkServerPermissions, checkYourPermissions } from './checks/permissions.js';
import { checkConsent, checkInstall, checkLeader, checkWebhook } from './checks/server.js';

const COLOURS = { ok: 'green', warn: 'yellow', fail: 'red', skip: 'grey' } as const;

type Started = readonly [subject: string, finding: Promise<Finding>];

function print(streams: Streams, subject: string, { grade, text, fix }: Finding): void {
  const mark = paint(grade.toUpperCase().padEnd(4), streams.colour ? COLOURS[grade] : undefined);
  streams.write(`${mark}  ${subject}: ${escapeText(text)}\n`);
  if (fix) streams.line(`      to fix it: ${fix}`);
}

async function settle(check: Promise<Finding>): Promise<Finding> {
  try {
    return await check;
  } catch (error) {
    return hasStatus(error, 403)
      ? { grade: 'skip', text: error.message }
      : fail(messageOf(error), 'see whether "kubectl get leases" works with the same flags');
  }
}

/** Starts every check at once. Each is keyed by its subject, in the order of the report. */
function start(checks: Readonly<Record<string, Promise<Finding>>>): Started[] {
  return Object.entries(checks).map(([subject, check]) => [subject, settle(check)]);
}

/** A check waits for another only if it would mean nothing once that one has failed. */
async function* examine(checkup: Checkup): AsyncGenerator<Started> {
  const cluster = settle(checkVersion(checkup));
  yield ['cluster', cluster];
  if ((await cluster).grade === 'fail') return;
  const configuration = checkup.client.webhookConfigurations().find(PRODUCT);
  const install = settle(configuration.then(checkInstall));
  const started = start({
    clock: checkClock(checkup),
    'your permissions': checkYourPermissions(checkup),
  });
  started.push(['install', install]);
  if ((await install).grade === 'fail') return yield* started;
  yield* started.concat(
    start({
      "server's permissions": checkServerPermissions(checkup),
      certificate: configuration.then((found) => checkCertificate(checkup, found)),
      webhook: checkWebhook(checkup),
      reaper: checkLeader(checkup),
      consent: checkConsent(checkup),
    }),
  );
}

export const doctor = defineCommand({
  name: 'doctor',
  usage: '',
  summary: 'Check the install, and say how to fix it',
  details:
    "It checks your permissions and the server's, the certificate, the webhook (by a dry run), the reaper's leader, and this machine's clock. It changes nothing. A check that you may not make is skipped. It exits 1 if any check fails.",
  examples: [['Check the install, and your rights in namespace ci', 'kubectl lease doctor -n ci']],
  flags: {
    'server-namespace': value(
      `Where the server runs (default: $KUBECTL_LEASE_SERVER_NAMESPACE, or ${PRODUCT})`,
      checkNamespace,
    ),
  },
  arity: [0, 0],
  async run(invocation) {
    const { flags, streams, env } = invocation;
    const checkup = {
      ...openCluster(invocation),
      serverNamespace: flags['server-namespace'] ?? serverNamespace(env),
    };
    let exitCode: number = EXIT.ok;
    for await (const [subject, pending] of examine(checkup)) {
      const finding = await pending;
      print(streams, subject, finding);
      if (finding.grade === 'fail') exitCode = EXIT.error;
    }
    return exitCode;
  },
});
