import {
  durationMs,
  toggle,
  ttlSeconds,
  value,
  wholeNumber,
  withDefault,
  type Values,
} from '../../../shared/flags/flag.js';
import type { Environment } from '../../../shared/kube/config/connection.js';
import { messageOf } from '../../../shared/kube/errors.js';
import { Contended } from '../../../shared/lock/acquire.js';
import {
  asEnclosing,
  enclosingHolds,
  formatHolds,
  HOLDS_VARIABLE,
} from '../../../shared/lock/enclosing.js';
import { uniqueHolder } from '../../../shared/lock/identity.js';
import { checkOnce, checkSlots } from '../../../shared/lock/request.js';
import {
  MIN_RUN_TTL_SECONDS,
  renewalPace,
  RUN_TTL_SECONDS,
  scheduleFor,
  type Schedule,
} from '../../../shared/lock/rules/schedule.js';
import { slotsOf } from '../../../shared/lock/rules/slots.js';
import { LockSession, type HeldLock } from '../../../shared/lock/session.js';
import type { Client } from '../../../shared/store/client.js';
import { LeaseError } from '../../../shared/store/errors.js';
import { formatSeconds } from '../../../shared/text/duration.js';
import { InputError, quote } from '../../../shared/text/input-error.js';
import { openCluster } from '../../cli/cluster.js';
import { defineCommand, type Invocation } from '../../cli/command.js';
import {
  annotation,
  force,
  HOLDER_FLAGS,
  key,
  maxSkew,
  reason,
  WRITE_FLAGS,
} from '../../cli/common-flags.js';
import { EXIT } from '../../cli/exit.js';
import { parseLockName, parseParent } from '../../cli/target.js';
import { printResult } from '../../output/objects.js';
import { Child } from '../../process/child.js';
import { Interruption } from '../../process/interruption.js';
import type { Deadline } from '../../process/protocol.js';
import { warnIfTtlDiffers } from '../heartbeat/start.js';
import { resolveHolder } from './holder.js';
import { lockLabels, takeLock, warnNotReleased } from './take.js';

function exitCode(given: string): number {
  if (wholeNumber(given) <= 255) return Number(given);
  throw new InputError(`${quote(given)} is not an exit code: use 0 to 255`);
}

const FLAGS = {
  ttl: ttlSeconds(
    `How long the lock outlives a holder that dies (default ${RUN_TTL_SECONDS}s, at least ${MIN_RUN_TTL_SECONDS}s)`,
    MIN_RUN_TTL_SECONDS,
  ),
  wait: withDefault('true', toggle('Wait in the queue if it is held')),
  'no-wait': toggle('Exit 75 at once if it is held'),
  timeout: durationMs('Give up waiting after this long, and exit 75'),
  'kill-after': durationMs(
    'When the lock is lost, the time from SIGTERM to SIGKILL (default: a fifth of the ttl; at most half)',
  ),
  slots: value('Let this many commands run at once (default 1)', wholeNumber),
  key,
  once: value('Skip CMD, and exit 0, if it has already succeeded with this value', checkOnce),
  again: toggle('Run CMD although the value of --once has succeeded, as after a rollback'),
  reentrant: toggle(
    'If an enclosing "run", or an "acquire" by the same named holder, has the lock, run under that hold',
  ),
  'conflict-exit-code': value('Exit with this in place of 75 when the lock stays taken', exitCode),
  rm: toggle('Delete the Lease afterwards, unless it is in use or records a success of --once'),
  ...HOLDER_FLAGS,
  reason,
  label: lockLabels,
  annotation,
  force,
  'max-skew': maxSkew,
  ...WRITE_FLAGS,
};

function deadlineFrom(sentMs: number, { stopAfterMs, killAfterMs }: Schedule): Deadline {
  return { stopAtMs: sentMs + stopAfterMs, killAtMs: sentMs + killAfterMs };
}

type RunInvocation = Invocation<Values<typeof FLAGS>>;

function mayWait(flags: RunInvocation['flags']): boolean {
  return !flags['no-wait'] && flags.wait;
}

function checkFlags({ flags }: RunInvocation, name: string, ttl: number): void {
  checkSlots(name, flags.slots ?? 1);
  if (flags.again && flags.once === undefined) throw new InputError('--again needs --once VALUE');
  checkOnce(flags.once, flags);
  if ((flags['kill-after'] ?? 0) > ttl * 500) {
    throw new InputError(
      `the time to stop (${formatSeconds((flags['kill-after'] ?? 0) / 1000)}) must be at most half the ttl (${formatSeconds(ttl)})`,
    );
  }
  if (!mayWait(flags) && flags.timeout)
    throw new InputError('give --no-wait or --timeout, not both');
}

/** What CMD is told. A lock hides neither the slot nor the Namespace that CMD was given further out. */
function variablesFor(held: HeldLock, env: Environment): Environment {
  const { name, namespace, slots, enclosing = [] } = held.request;
  const hasSlots = slots !== undefined || slotsOf(held.lease) > 1;
  const outerSlot = hasSlots ? undefined : env.KUBECTL_LEASE_SLOT;
  return {
    KUBECTL_LEASE_NAME: name,
    KUBECTL_LEASE_LOCK_NAMESPACE: namespace,
    KUBECTL_LEASE_NAMESPACE: env.KUBECTL_LEASE_HEARTBEAT_NAMESPACE ?? namespace,
    KUBECTL_LEASE_TOKEN: held.token,
    KUBECTL_LEASE_SLOT: outerSlot ?? String(held.slot),
    [HOLDS_VARIABLE]: formatHolds([asEnclosing(held), ...enclosing]),
  };
}

function runUnder(
  { flags, command, streams, env }: RunInvocation,
  client: Client,
  held: HeldLock,
  child: Child,
  interruption: Interruption,
): Promise<number> {
  const { ttlSeconds } = held;
  const { name } = held.request;
  const session: LockSession = new LockSession(client, held, {
    schedule: scheduleFor(ttlSeconds, flags['kill-after']),
    interrupted: interruption.signal,
    onRenewed: (sentMs) => child.extend(deadlineFrom(sentMs, session.schedule)),
    onReleaseError: held.step
      ? (error) =>
          streams.warn(
            `lock ${name} may still list this step, which can delay its release by ${formatSeconds(ttlSeconds)}: ${messageOf(error)}`,
          )
      : warnNotReleased(streams, name),
    onWarning: ({ message }) => streams.warn(message),
  });
  const work = async (lost: AbortSignal): Promise<number> => {
    const { schedule } = session;
    const { exitCode, overdue } = await child.run({
      argv: command,
      env: { ...env, ...variablesFor(held, env) },
      graceMs: schedule.killAfterMs - schedule.stopAfterMs,
      deadline: deadlineFrom(held.sentMs, schedule),
      interruption,
      lost,
    });
    if (!overdue) return exitCode;
    throw new LeaseError('LOST', `lost the lock ${name}: it could not be renewed in time`);
  };
  return session.run(work, undefined, (code) => code);
}

async function runLocked(invocation: RunInvocation): Promise<number> {
  const { args, flags, streams, env } = invocation;
  const name = parseLockName(args[0], flags.key);
  const ttlSeconds = flags.ttl ?? RUN_TTL_SECONDS;
  checkFlags(invocation, name, ttlSeconds);
  const child = flags['dry-run'] ? undefined : new Child(streams, env);
  const cluster = openCluster(invocation);
  const { client, namespace } = cluster;
  const holder = await resolveHolder(invocation, cluster);
  const namedHolder = holder.explicit ? holder.name : undefined;
  const request = {
    namespace,
    name,
    spec: {
      holder: uniqueHolder(holder.name, client.clock),
      ttlSeconds,
      ttlIsDefault: flags.ttl === undefined,
      reason: flags.reason,
    },
    slots: flags.slots,
    key: flags.key,
    parent: parseParent(args[0], flags.key),
    labels: flags.label,
    annotations: flags.annotation,
    once: flags.once,
    again: flags.again,
    remove: flags.rm,
    enclosing: enclosingHolds(env),
    asStep: flags.reentrant ? { holder: namedHolder } : undefined,
    force: flags.force,
    maxSkewMs: flags['max-skew'],
  };
  const waitMs = !mayWait(flags) || !child ? 0 : (flags.timeout ?? Infinity);
  const interruption = new Interruption();
  let held: HeldLock | undefined;
  try {
    const pace = renewalPace(ttlSeconds, flags['kill-after']);
    held = await takeLock(client, request, { ...pace, streams, interruption, waitMs, namedHolder });
  } catch (error) {
    // An outage is not a conflict, and must not pass for a turn that was skipped.
    const code = error instanceof Contended ? flags['conflict-exit-code'] : undefined;
    if (code === undefined) throw error;
    streams.note(`Skipped: ${messageOf(error)}.`);
    return code;
  }
  if (!held) {
    streams.note(`Skipped: ${quote(flags.once ?? '')} has already succeeded under lock ${name}.`);
    return EXIT.ok;
  }
  if (!held.step) warnIfTtlDiffers(streams, ttlSeconds, held.ttlSeconds);
  if (flags.output || !child) printResult(invocation, held.lease, 'acquired');
  return child ? runUnder(invocation, client, held, child, interruption) : EXIT.ok;
}

export const run = defineCommand({
  name: 'run',
  suggestFor: ['lock', 'exec'],
  usage: 'NAME -- CMD...',
  summary: 'Run a command under a lock',
  details:
    "It waits its turn, runs CMD, releases the lock, and exits with CMD's code. If the lock cannot be renewed, or this process is killed or stopped, CMD and its children are dead before anyone else can take the lock. A lost lock exits 76. Without --reentrant, it exits 75 rather than wait for a run that it runs under. CMD gets KUBECTL_LEASE_TOKEN, KUBECTL_LEASE_NAME and KUBECTL_LEASE_LOCK_NAMESPACE. KUBECTL_LEASE_SLOT is its slot in the innermost lock that has --slots, or 0. KUBECTL_LEASE_NAMESPACE is the Namespace of an enclosing heartbeat, or else the lock's.",
  examples: [
    [
      'Never let two deploys overlap',
      'kubectl lease run deploy --reason "release 4.2" -- ./deploy.sh',
    ],
    [
      'Skip this run if the last is still going',
      'kubectl lease run backup --no-wait -- ./backup.sh',
    ],
    [
      'Migrate once, however many replicas start',
      'kubectl lease run migrate --once v42 -- ./migrate.sh',
    ],
    [
      'One deploy at a time for each branch',
      'kubectl lease run preview --key "$BRANCH" --rm -- ./deploy.sh',
    ],
    ['Three at a time', 'kubectl lease run e2e --slots 3 -- make e2e'],
  ],
  flags: FLAGS,
  arity: [1, 1],
  completes: ['leases'],
  runs: 'always',
  run: runLocked,
});
