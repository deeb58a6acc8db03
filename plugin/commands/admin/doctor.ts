import { hasStatus, messageOf } from '../../../shared/kube/errors.js';
import { PRODUCT } from '../../../shared/product.js';
import { checkNamespace } from '../../../shared/text/names.js';
import { openCluster } from '../../cli/cluster.js';
import { defineCommand } from '../../cli/command.js';
import { EXIT } from '../../cli/exit.js';
import { value } from '../../cli/flag.js';
import { escapeText } from '../../output/escape.js';
import type { Streams } from '../../output/streams.js';
import { paint } from '../../output/table.js';
import { serverNamespace } from '../reaping.js';
import { checkCertificate } from './checks/certificate.js';
import { checkClock, checkVersion } from './checks/cluster.js';
import { APPLY, fail, ok, type Checkup, type Finding } from './checks/finding.js';
import { checkServerPermissions, checkYourPermissions } from './checks/permissions.js';
import { checkConsent, checkLeader, checkWebhook } from './checks/server.js';

const COLOURS = { ok: 'green', warn: 'yellow', fail: 'red', skip: 'grey' } as const;

type Examine = (subject: string, check: () => Promise<Finding> | Finding) => Promise<Finding>;

function print(streams: Streams, subject: string, { grade, text, fix }: Finding): void {
  const mark = paint(grade.toUpperCase().padEnd(4), streams.colour ? COLOURS[grade] : undefined);
  streams.write(`${mark}  ${subject}: ${escapeText(text)}\n`);
  if (fix) streams.line(`      to mend it: ${fix}`);
}

async function examineServer(checkup: Checkup, examine: Examine): Promise<void> {
  const configurations = checkup.client.webhookConfigurations();
  const install = await examine('install', async () =>
    (await configurations.find(PRODUCT))
      ? ok('the webhook is configured')
      : fail(
          `not installed: there is no MutatingWebhookConfiguration ${PRODUCT}. Locks work without it; reaping does not`,
          APPLY,
        ),
  );
  if (install.grade === 'fail') return;
  await examine("server's permissions", () => checkServerPermissions(checkup));
  await examine('certificate', async () =>
    checkCertificate(checkup, await configurations.get(PRODUCT)),
  );
  await examine('webhook', () => checkWebhook(checkup));
  await examine('reaper', () => checkLeader(checkup));
  await examine('consent', () => checkConsent(checkup));
}

export const doctor = defineCommand({
  name: 'doctor',
  usage: '',
  summary: 'Check the install, and say how to mend it',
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
    const examine: Examine = async (subject, check) => {
      let finding: Finding;
      try {
        finding = await check();
      } catch (error) {
        finding = hasStatus(error, 403)
          ? { grade: 'skip', text: error.message }
          : fail(messageOf(error), 'see whether "kubectl get leases" works with the same flags');
      }
      print(streams, subject, finding);
      if (finding.grade === 'fail') exitCode = EXIT.error;
      return finding;
    };
    if ((await examine('cluster', () => checkVersion(checkup))).grade === 'fail') return exitCode;
    await examine('clock', () => checkClock(checkup));
    await examine('your permissions', () => checkYourPermissions(checkup));
    await examineServer(checkup, examine);
    return exitCode;
  },
});
