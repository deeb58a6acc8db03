import {
  durationMs,
  toggle,
  ttlSeconds,
  value,
  wholeNumber,
  type Values,
} from '../../../shared/flags/flag.js';
import {
  MIN_RUN_TTL_SECONDS,
  RUN_TTL_SECONDS,
  scheduleFor,
  type Schedule,
} from '../../../shared/lease/schedule.js';
import { uniqueHolder } from '../../../shared/lock/identity.js';
import { LockSession } from '../../../shared/lock/session.js';
import { LeaseError } from '../../../shared/store/errors.js';
import { checkSlots } from '../../../shared/store/guards.js';
import { InputError } from '../../../shared/text/input-error.js';
import { openCluster } from '../../cli/cluster.js';
import { defineCommand, type Invocation } from '../../cli/command.js';
import { force, HOLDER_FLAGS, maxSkew, reason, WRITE_FLAGS } from '../../cli/common-flags.js';
import { EXIT } from '../../cli/exit.js';
import { parseLockName } from '../../cli/target.js';
import { printResult } from '../../output/objects.js';
import { Child } from '../../process/child.js';
import { Interruption } from '../../process/interruption.js';
import type { Deadline } from '../../process/protocol.js';
import { resolveHolder } from './holder.js';
import { takeLock, warnNotReleased } from './take.js';

const FLAGS = {
  ttl: ttlSeconds(
    `How long the lock outlives a holder that dies (default ${RUN_TTL_SECONDS}s, at least ${MIN_RUN_TTL_SECONDS}s)`,
    MIN_RUN_TTL_SECONDS,
  ),
  'no-wait': toggle('Exit 75 at once if it is held'),
  timeout: durationMs('Give up waiting after this long, and exit 75'),
  'kill-after': durationMs(
    'When the lock is lost, the time from SIGTERM to SIGKILL (default: a fifth of the ttl; at most half)',
  ),
  slots: value('Let this many commands run at once (default 1)', wholeNumber),
  ...HOLDER_FLAGS,
  reason,
  force,
  'max-skew': maxSkew,
  ...WRITE_FLAGS,
};

function deadlineFrom(sentMs: number, { stopAfterMs, killAfterMs }: Schedule): Deadline {
  return { stopAtMs: sentMs + stopAfterMs, killAtMs: sentMs + killAfterMs };
}

async function runLocked(invocation: Invocation<Values<typeof FLAGS>>): Promise<number> {
  const { args, flags, command, streams, env } = invocation;
  const name = parseLockName(args[0]);
  const slots = checkSlots(name, flags.slots ?? 1);
  const ttl = flags.ttl ?? RUN_TTL_SECONDS;
  const schedule = scheduleFor(ttl, flags['kill-after']);
  if ((flags['kill-after'] ?? 0) > ttl * 500) {
    throw new InputError(
      `the time to stop (${(flags['kill-after'] ?? 0) / 1000}s) must be at most half the ttl (${ttl}s)`,
    );
  }
  if (flags['no-wait'] && flags.timeout)
    throw new InputError('give --no-wait or --timeout, not both');
  const child = flags['dry-run'] ? undefined : new Child(streams, env);
  const cluster = openCluster(invocation);
  const { client, namespace } = cluster;
  const holder = uniqueHolder((await resolveHolder(invocation, cluster)).name, client.clock);
  const spec = { holder, ttlSeconds: ttl, reason: flags.reason };
  const request = {
    namespace,
    name,
    spec,
    slots,
    force: flags.force,
    maxSkewMs: flags['max-skew'],
  };
  const waitMs = flags['no-wait'] || !child ? 0 : (flags.timeout ?? Infinity);
  const interruption = new Interruption();
  const held = await takeLock(client, request, {
    streams,
    interruption,
    waitMs,
    freshMs: schedule.renewAfterMs,
  });
  if (flags.output || !child) printResult(invocation, held.lease, 'acquired');
  if (!child) return EXIT.ok;

  const session = new LockSession(client, held, {
    schedule,
    onRenewed: (sentMs) => child.extend(deadlineFrom(sentMs, schedule)),
    onReleaseError: warnNotReleased(streams, name),
  });
  return session.run(async (lost) => {
    const { exitCode, overdue } = await child.run({
      argv: command,
      env: {
        ...env,
        KUBECTL_LEASE_NAME: name,
        KUBECTL_LEASE_NAMESPACE: namespace,
        KUBECTL_LEASE_TOKEN: held.token,
        KUBECTL_LEASE_SLOT: String(held.slot),
      },
      graceMs: schedule.killAfterMs - schedule.stopAfterMs,
      deadline: deadlineFrom(held.sentMs, schedule),
      interruption,
      lost,
    });
    if (!overdue) return exitCode;
    throw new LeaseError('LOST', `lost the lock ${name}: it could not be renewed in time`);
  });
}

export const run = defineCommand({
  name: 'run',
  usage: 'NAME -- CMD...',
  summary: 'Run a command under a lock',
  details:
    "It waits its turn, runs CMD, releases the lock, and exits with CMD's code. If the lock cannot be renewed, or this process is killed or stopped, CMD and its children are dead before anyone else can take the lock. A lost lock exits 76. CMD gets KUBECTL_LEASE_TOKEN, KUBECTL_LEASE_NAME, KUBECTL_LEASE_NAMESPACE and KUBECTL_LEASE_SLOT.",
  examples: [
    [
      'Never let two deploys overlap',
      'kubectl lease run deploy --reason "release 4.2" -- ./deploy.sh',
    ],
    [
      'Skip this run if the last is still going',
      'kubectl lease run backup --no-wait -- ./backup.sh',
    ],
    ['Three at a time', 'kubectl lease run e2e --slots 3 -- make e2e'],
  ],
  flags: FLAGS,
  arity: [1, 1],
  completes: ['leases'],
  runs: 'always',
  run: runLocked,
});
