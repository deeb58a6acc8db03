import { isatty } from 'node:tty';
import { durationMs, toggle, ttlSeconds, type Values } from '../../../shared/flags/flag.js';
import { deleteUnlessWanted, type Departure } from '../../../shared/heartbeat/exit.js';
import { HeartbeatSession } from '../../../shared/heartbeat/session.js';
import { messageOf } from '../../../shared/kube/errors.js';
import type { Pod } from '../../../shared/kube/kinds.js';
import { openSubject } from '../../../shared/subjects/index.js';
import { removablePod } from '../../../shared/subjects/pod/subject.js';
import { InputError } from '../../../shared/text/input-error.js';
import { systemClock } from '../../../shared/time/clock.js';
import { openCluster } from '../../cli/cluster.js';
import { defineCommand, type GlobalValues, type Invocation } from '../../cli/command.js';
import { WRITE_FLAGS } from '../../cli/common-flags.js';
import { EXIT } from '../../cli/exit.js';
import { CONNECTION_FLAGS } from '../../cli/global-flags.js';
import { dryRunSuffix, formatOne } from '../../output/objects.js';
import { Child, DEFAULT_GRACE_MS } from '../../process/child.js';
import { Interruption } from '../../process/interruption.js';
import { namedServer } from '../../reaping/server-flag.js';
import { untilRunning } from './pod-start.js';
import { CONTAINER, POD_FLAGS, shellPod, withRemedy } from './shell-pod.js';
import { startSession } from './start.js';

const BEST_SHELL = ['sh', '-c', 'if command -v bash >/dev/null; then exec bash; fi; exec sh'];
const START_TIMEOUT_MS = 120_000;

const FATES: Partial<Record<Departure, string>> = {
  deleted: 'deleted',
  kept: 'kept',
  shared: 'stays, since another heartbeat is running on it',
  given: 'stays, since it was given time meanwhile',
};

const FLAGS = {
  ...POD_FLAGS,
  stdin: toggle('Accepted, as for kubectl run: stdin is always passed on', 'i'),
  tty: toggle('Accepted: it opens a terminal whenever it is run in one', 't'),
  rm: toggle('Accepted: the pod is always deleted'),
  ttl: ttlSeconds('How long the pod outlives a client that dies (default 60s)', 1),
  timeout: durationMs('How long to wait for the pod to start (default 2m)'),
  'dry-run': WRITE_FLAGS['dry-run'],
  output: { ...WRITE_FLAGS.output, describe: 'Print the pod: json|yaml|name' },
};

function execCommand(flags: GlobalValues, { metadata }: Pod, command: readonly string[]): string[] {
  const chosen = { ...flags, namespace: metadata.namespace };
  const connection = (Object.keys(CONNECTION_FLAGS) as (keyof typeof CONNECTION_FLAGS)[]).flatMap(
    (name) => [chosen[name] || []].flat().map((given) => `--${name}=${given}`),
  );
  const mode = isatty(0) && isatty(1) ? '-it' : '-i';
  const inPod = command.length > 0 ? command : BEST_SHELL;
  return ['kubectl', 'exec', ...connection, mode, metadata.name, '-c', CONTAINER, '--', ...inPod];
}

async function runShell(invocation: Invocation<Values<typeof FLAGS>>): Promise<number> {
  const { flags, command, streams, env } = invocation;
  if (!flags.image) throw new InputError('--image is required');
  const { client, namespace } = openCluster(invocation);
  const wanted = shellPod(namespace, `lease-shell-${systemClock.randomHex(8)}`, flags);
  namedServer(env);
  const named = { kind: 'pod', name: wanted.metadata.name, reap: true, isOurs: true } as const;
  const onWarning = (text: string): void => streams.warn(text);
  const subject = await openSubject(client, named, {
    namespace,
    continuous: true,
    remove: true,
    ttlSeconds: flags.ttl,
    onWarning,
  });
  const child = client.dryRun ? undefined : new Child(streams, env);
  const interruption = new Interruption();
  const pod = await client.wholePods(namespace).save(wanted).catch(withRemedy);
  const { name } = pod.metadata;
  if (flags.output)
    streams.write(flags.output === 'name' ? `pod/${name}\n` : formatOne(flags.output, pod));
  else if (client.dryRun) streams.line(`pod/${name} created${dryRunSuffix(true)}`);
  if (!child) return EXIT.ok;
  let session: HeartbeatSession | undefined;
  try {
    streams.note(`pod/${name} created. It is deleted when you exit.`);
    session = await startSession(invocation, { client, named, subject }, interruption);
    return await session.during(async (lost) => {
      const signal = AbortSignal.any([lost, interruption.signal]);
      await streams.flush(signal);
      await untilRunning(client, pod, {
        signal,
        streams,
        timeoutMs: flags.timeout ?? START_TIMEOUT_MS,
      });
      const argv = execCommand(flags, pod, command);
      return (await child.run({ argv, env, graceMs: DEFAULT_GRACE_MS, interruption, lost }))
        .exitCode;
    });
  } finally {
    const ending = session?.end(true).then(({ departure }) => departure);
    await (ending ?? deleteUnlessWanted(removablePod(client, pod))).then(
      (departure) => void (FATES[departure] && streams.note(`pod/${name} ${FATES[departure]}`)),
      (error: unknown) => streams.warn(`pod ${name} is left to the reaper: ${messageOf(error)}`),
    );
  }
}

export const shell = defineCommand({
  name: 'shell',
  usage: '--image IMAGE [-- CMD...]',
  summary: 'Open a terminal in a throwaway pod',
  details:
    "It starts a pod, keeps it alive by heartbeat, and runs CMD in it through kubectl: by default bash, or else sh. It exits with CMD's code. The pod is deleted on exit, and reaped if this process dies.",
  examples: [
    ['Look around from inside the cluster', 'kubectl lease shell --image busybox'],
    [
      'In a restricted namespace that has a quota',
      'kubectl lease shell --image busybox --profile restricted --requests cpu=100m',
    ],
    ['Run one command there', 'kubectl lease shell --image postgres:17 -- psql -h db'],
  ],
  flags: FLAGS,
  arity: [0, 0],
  runs: 'optionally',
  run: runShell,
});
