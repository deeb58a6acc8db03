import { choice } from '../../../shared/flags/flag.js';
import { hasStatus, messageOf, type ApiError } from '../../../shared/kube/errors.js';
import { escapeText } from '../../../shared/text/escape.js';
import { openCluster } from '../../cli/cluster.js';
import { defineCommand } from '../../cli/command.js';
import { EXIT } from '../../cli/exit.js';
import { serialise } from '../../output/objects.js';
import type { Streams } from '../../output/streams.js';
import { paint } from '../../output/table.js';
import { describeUnconfirmed, namedServer, SERVER_FLAGS } from '../../reaping/server-flag.js';
import { checkCertificate } from './checks/certificate.js';
import { checkClock, checkVersion } from './checks/cluster.js';
import { checkFence } from './checks/fence.js';
import { fail, type Caller, type Finding } from './checks/finding.js';
import { checkInstall, locate } from './checks/install.js';
import { checkNamespaceRole } from './checks/namespaces.js';
import { checkServerPermissions, checkYourPermissions } from './checks/permissions.js';
import { checkConsent, checkLeader, checkWebhook } from './checks/server.js';
import { checkStuckNamespaces } from './checks/stuck.js';

const COLOURS = { ok: 'green', warn: 'yellow', fail: 'red', skip: 'grey' } as const;

type Started = readonly [subject: string, finding: Promise<Finding>];

function print(streams: Streams, subject: string, { grade, text, fix }: Finding): void {
  const mark = paint(grade.toUpperCase().padEnd(4), streams.colour ? COLOURS[grade] : undefined);
  streams.write(`${mark}  ${subject}: ${escapeText(text)}\n`);
  if (fix) streams.line(`      to fix it: ${fix}`);
}

/** The API server's own message names the user, the group and the scope, which is of no use here. */
function describeForbidden({ message }: ApiError): string {
  const [, verb, resource] = /cannot (\w+) resource "([^"]+)"/.exec(message) ?? [];
  return `you may not ${verb ? `${verb} ${resource}` : 'read all that this needs'}, so ask an admin to run this check`;
}

async function settle(check: Promise<Finding>): Promise<Finding> {
  try {
    return await check;
  } catch (error) {
    return hasStatus(error, 403)
      ? { grade: 'skip', text: describeForbidden(error) }
      : fail(messageOf(error), 'see whether "kubectl get leases" works with the same flags');
  }
}

/** Starts every check at once. Each is keyed by its subject, in the order of the report. */
function start(checks: Readonly<Record<string, Promise<Finding>>>): Started[] {
  return Object.entries(checks).map(([subject, check]) => [subject, settle(check)]);
}

/** A check waits for another only if it would mean nothing once that one has failed. */
async function* examine(caller: Caller, named: string | undefined): AsyncGenerator<Started> {
  const cluster = settle(checkVersion(caller));
  yield ['cluster', cluster];
  if ((await cluster).grade === 'fail') return;
  const located = locate(caller, named);
  const started = start({
    clock: checkClock(caller),
    'your permissions': checkYourPermissions(caller, located),
  });
  const checkup = await located;
  const { client, webhook, report } = checkup;
  // A Namespace can be stuck with no server, after --rm.
  const stuck = start({ 'stuck namespaces': checkStuckNamespaces(checkup) });
  const configuration = Promise.resolve(
    webhook && client.webhookConfigurations().find(webhook.configuration),
  );
  const install = settle(checkInstall(checkup, configuration));
  started.push(['install', install]);
  if (checkup.unconfirmed.length > 0) {
    const text = describeUnconfirmed(checkup.unconfirmed);
    const fix = 'it has been ignored, so nothing needs fixing unless it is a server of yours';
    started.push(['other servers', Promise.resolve({ grade: 'warn', text, fix })]);
  }
  const isInstalled = (await install).grade !== 'fail';
  if (!isInstalled && !report && !checkup.role) return yield* started.concat(stuck);
  yield* started.concat(
    start({
      "server's permissions": checkServerPermissions(checkup),
      fence: checkFence(checkup),
      ...(webhook &&
        isInstalled && {
          certificate: configuration.then((found) => checkCertificate(checkup, webhook, found)),
          webhook: checkWebhook(checkup),
        }),
      reaper: checkLeader(checkup),
      consent: checkConsent(checkup),
      namespaces: checkNamespaceRole(checkup),
    }),
    stuck,
  );
}

export const doctor = defineCommand({
  name: 'doctor',
  usage: '',
  summary: 'Check the install, and say how to fix it',
  details:
    "It checks your permissions and the server's, the admission policy that fences the server and the webhook (both by dry runs), the certificate, the reaper's leader, the role for deleting an armed Namespace, and this machine's clock. It names each Namespace that was armed, and is stuck terminating or will never go. It changes nothing. A check that you may not make is skipped. It exits 1 if any check fails.",
  examples: [['Check the install, and your rights in namespace ci', 'kubectl lease doctor -n ci']],
  flags: { output: choice('The format', ['json', 'yaml'], 'o'), ...SERVER_FLAGS },
  arity: [0, 0],
  async run(invocation) {
    const { flags, streams, env } = invocation;
    const named = namedServer(env, flags['server-namespace']);
    const checks = [];
    for await (const [subject, pending] of examine(openCluster(invocation), named)) {
      const finding = await pending;
      if (!flags.output) print(streams, subject, finding);
      const { grade, text, fix = null } = finding;
      checks.push({ name: subject, status: grade, message: text, fix });
    }
    const ok = checks.every(({ status }) => status !== 'fail');
    if (flags.output) streams.write(serialise(flags.output, { ok, checks }));
    return ok ? EXIT.ok : EXIT.error;
  },
});
