import { durationMs, toggle, ttlSeconds } from '../../../shared/flags/flag.js';
import { HeartbeatSession } from '../../../shared/heartbeat/session.js';
import { messageOf } from '../../../shared/kube/errors.js';
import { DEFAULT_TTL_SECONDS } from '../../../shared/lease/labels.js';
import { storedTtlSeconds } from '../../../shared/lease/transitions.js';
import { giveTime } from '../../../shared/subjects/renewal.js';
import { formatSeconds } from '../../../shared/text/duration.js';
import { InputError } from '../../../shared/text/input-error.js';
import { systemClock } from '../../../shared/time/clock.js';
import { defineCommand, type Invocation } from '../../cli/command.js';
import { WRITE_FLAGS } from '../../cli/common-flags.js';
import { EXIT } from '../../cli/exit.js';
import { qualifiedName } from '../../output/objects.js';
import { Child, DEFAULT_GRACE_MS } from '../../process/child.js';
import { Interruption } from '../../process/interruption.js';
import {
  announce,
  HEARTBEAT_FLAGS,
  openFromFlags,
  printStart,
  startSession,
  type Opened,
} from './start.js';
import { heartbeatVariable, namespaceVariables } from './variable.js';

const MIN_INTERVAL_MS = 100;

async function checkInterval({ client, subject }: Opened, intervalMs: number): Promise<void> {
  const { namespace, name, ttlSeconds: asked } = subject.terms;
  const stored = asked ? undefined : await client.leases(namespace).find(name);
  const seconds = asked ?? (stored && storedTtlSeconds(stored)) ?? DEFAULT_TTL_SECONDS;
  if (intervalMs >= MIN_INTERVAL_MS && intervalMs < seconds * 1000) return;
  throw new InputError(
    `--interval must be at least ${formatSeconds(MIN_INTERVAL_MS / 1000)}, and less than the ttl (${formatSeconds(seconds)})`,
  );
}

function lastStepOf(remove: boolean | undefined, staySeconds: number | undefined): string {
  if (staySeconds) return '--keep-on-failure';
  return remove ? '--rm' : 'the last renewal';
}

/** Says what became of the subject, or when it goes. */
async function end(
  invocation: Invocation,
  opened: Opened,
  session: HeartbeatSession,
  /** It is to stay this long, in place of being removed. */
  staySeconds: number | undefined,
): Promise<void> {
  const { streams } = invocation;
  const { client, named, subject } = opened;
  const { loop } = session;
  const { name } = subject.terms;
  const remove = subject.terms.remove && staySeconds === undefined;
  // An object goes with its Lease, so it is the Lease that is deleted.
  const title = (named.kind !== 'owner' && subject.title) || qualifiedName(name);
  try {
    if (staySeconds && !loop.keepAlive.lost.aborted) {
      await giveTime(client, loop.lease, staySeconds);
      streams.note(`${title} stays for now, since the command failed.`);
    }
    const { departure, notes = [] } = await session.end(remove);
    if (loop.keepAlive.lost.aborted || departure === 'gone' || client.dryRun) return;
    if (departure === 'given') streams.note(`${title} stays, since it was given time meanwhile.`);
    if (departure === 'left' || departure === 'given') await announce(invocation, opened, session);
    else if (departure !== 'shared') streams.note(`${title} ${departure}`);
    else if (remove)
      streams.note(
        `${title} stays, since another heartbeat is running on it. If that one has died, it expires.`,
      );
    for (const line of notes) streams.note(line);
  } catch (error) {
    if (loop.keepAlive.lost.aborted) return;
    streams.warn(
      `${lastStepOf(remove, staySeconds)} failed, so ${subject.title ?? name} is left to expire: ${messageOf(error)}`,
    );
  }
}

export const heartbeat = defineCommand({
  name: 'heartbeat',
  usage: 'NAME|KIND/NAME [-- CMD...]',
  summary: 'Keep a Lease, an object or a Namespace alive until stopped',
  details:
    'It does what "create" does, then renews until it gets a signal or CMD ends. It retries through outages of the API server, and never stops CMD for one. It exits 76 when the pod, object or Namespace is gone or replaced, when a Lease that owned objects is gone, when its --owner is gone, or when the Lease is released or has another holder. Several heartbeats may share a Lease, and --rm takes back only its own claim: another heartbeat that is still running, or time that was given since this one began, keeps it. A pause stops only the server, not --rm. For namespace/NAME, CMD gets KUBECTL_LEASE_NAMESPACE.',
  examples: [
    ['Keep pod web for as long as this runs', 'kubectl lease heartbeat pod/web'],
    [
      'Tie a pod to a session, and delete it afterwards',
      'kubectl lease heartbeat pod/debug --rm -- kubectl exec -it debug -- sh',
    ],
    [
      'Delete whatever a script adopts, however it ends',
      'kubectl lease heartbeat pr-42 --rm -- ./e2e.sh',
    ],
    [
      'Run tests in a Namespace of their own',
      'kubectl lease heartbeat namespace/e2e-1234 --rm -- make e2e',
    ],
    [
      'Be counted as a member while a program runs',
      'kubectl lease heartbeat agent-1 --label app=agent --rm -- ./agent',
    ],
  ],
  flags: {
    ...HEARTBEAT_FLAGS,
    interval: durationMs('How often to renew (default: a third of the ttl)'),
    rm: toggle(
      'On exit delete the Lease and what it owns, or the pod or Namespace. A lock is released',
    ),
    'keep-on-failure': ttlSeconds(
      'With --rm: if CMD fails, have it stay for this long, and then go',
      1,
    ),
    ...WRITE_FLAGS,
  },
  arity: [1, 1],
  completes: ['leases', 'pods', 'objects'],
  runs: 'optionally',
  async run(invocation) {
    const { flags, command, streams, env } = invocation;
    const staySeconds = flags['keep-on-failure'];
    if (staySeconds && (!flags.rm || command.length === 0))
      throw new InputError('--keep-on-failure needs --rm, and a command');
    const opened = await openFromFlags(invocation, { continuous: true, remove: flags.rm });
    const { client, named, subject } = opened;
    if (flags.interval !== undefined) await checkInterval(opened, flags.interval);
    const child = command.length > 0 && !client.dryRun ? new Child(streams, env) : undefined;
    const interruption = new Interruption();
    const session = await startSession(invocation, opened, interruption, flags.interval);
    let hasFailed = false;

    try {
      return await session.during(async (lost) => {
        if (flags.output || client.dryRun) printStart(invocation, opened, session);
        if (client.dryRun) return EXIT.ok;
        if (child) {
          const variables = {
            ...env,
            ...(named.kind !== 'pod' && heartbeatVariable(session.first.lease)),
            ...(named.kind === 'namespace' && namespaceVariables(named.name)),
          };
          const job = {
            argv: command,
            env: variables,
            graceMs: DEFAULT_GRACE_MS,
            interruption,
            lost,
          };
          hasFailed = true;
          const { exitCode } = await child.run(job);
          hasFailed = exitCode !== 0;
          return exitCode;
        }
        streams.note(
          `Renewing ${named.kind === 'namespace' ? subject.title : qualifiedName(subject.terms.name)} until stopped.`,
        );
        const stopped = AbortSignal.any([lost, interruption.signal]);
        await streams.flush(stopped);
        await systemClock.sleep(Infinity, stopped);
        return EXIT.ok;
      });
    } finally {
      // A job that was cancelled has not failed.
      const stays = hasFailed && !interruption.signal.aborted;
      await end(invocation, opened, session, stays ? staySeconds : undefined);
    }
  },
});
