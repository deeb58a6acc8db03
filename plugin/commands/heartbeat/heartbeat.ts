import { durationMs, toggle } from '../../../shared/flags/flag.js';
import { deleteOwnLease, type Renewal } from '../../../shared/heartbeat/create-or-renew.js';
import { withHeartbeat, type BeatOptions } from '../../../shared/heartbeat/loop.js';
import { messageOf } from '../../../shared/kube/errors.js';
import type { HeartbeatSpec } from '../../../shared/heartbeat/rules/renewal.js';
import { DEFAULT_TTL_SECONDS, GC_LABEL } from '../../../shared/lease/labels.js';
import { storedTtlSeconds } from '../../../shared/lease/transitions.js';
import type { Client } from '../../../shared/store/client.js';
import { LeaseError } from '../../../shared/store/errors.js';
import { InputError } from '../../../shared/text/input-error.js';
import { systemClock } from '../../../shared/time/clock.js';
import { defineCommand } from '../../cli/command.js';
import { WRITE_FLAGS } from '../../cli/common-flags.js';
import { EXIT, Failure } from '../../cli/exit.js';
import { printResult, qualifiedName } from '../../output/objects.js';
import type { Streams } from '../../output/streams.js';
import { Child, DEFAULT_GRACE_MS } from '../../process/child.js';
import { Interruption } from '../../process/interruption.js';
import { CLEAN_UP, removePod, reportRenewals } from './beating.js';
import { establish, HEARTBEAT_FLAGS, planHeartbeat } from './establish.js';
import { heartbeatVariable, watchObject } from './owning.js';

const MIN_INTERVAL_MS = 100;

async function checkInterval(
  client: Client,
  spec: HeartbeatSpec,
  intervalMs: number,
): Promise<void> {
  const stored = spec.ttlSeconds ? undefined : await client.leases(spec.namespace).find(spec.name);
  const ttlSeconds = spec.ttlSeconds ?? (stored && storedTtlSeconds(stored)) ?? DEFAULT_TTL_SECONDS;
  if (intervalMs >= MIN_INTERVAL_MS && intervalMs < ttlSeconds * 1000) return;
  throw new InputError(
    `--interval must be at least ${MIN_INTERVAL_MS}ms, and less than the ttl (${ttlSeconds}s)`,
  );
}

/** After a signal, a write that is under way may finish, so that --rm can undo it. */
async function giveUpAfter(interruption: Interruption): Promise<never> {
  await systemClock.sleep(Infinity, interruption.signal);
  await systemClock.sleep(CLEAN_UP.timeoutMs);
  throw new Failure(interruption.exitCode, 'interrupted while waiting for the API server');
}

async function remove(client: Client, { lease, pod }: Renewal, streams: Streams): Promise<void> {
  const { name } = lease.metadata;
  try {
    if (pod) await removePod(client, pod, streams);
    else if (await deleteOwnLease(client, lease, CLEAN_UP)) {
      streams.note(`${qualifiedName(name)} deleted`);
    }
  } catch (error) {
    streams.warn(`--rm failed, so ${name} is left to expire: ${messageOf(error)}`);
  }
}

export const heartbeat = defineCommand({
  name: 'heartbeat',
  usage: 'NAME|KIND/NAME [-- CMD...]',
  summary: 'Keep a Lease, a pod or another object alive until stopped',
  details:
    'It does what "create" does, then renews until it gets a signal or CMD ends. It retries through outages of the API server, and never stops CMD for one. It exits 76 when the pod or object is gone or replaced, when a Lease that owned objects is gone, when its --owner is gone, or when the Lease is released or has another holder. Several heartbeats may share a Lease.',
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
      'Be counted as a member while a program runs',
      'kubectl lease heartbeat agent-1 --label app=agent --rm -- ./agent',
    ],
  ],
  flags: {
    ...HEARTBEAT_FLAGS,
    interval: durationMs('How often to renew (default: a third of the ttl)'),
    rm: toggle('On exit delete the Lease and what it owns, or for pod/NAME the pod'),
    ...WRITE_FLAGS,
  },
  arity: [1, 1],
  completes: ['leases', 'pods', 'objects'],
  runs: 'optionally',
  async run(invocation) {
    const { flags, command, streams, env } = invocation;
    const { client, namespace, spec: asked, tie } = await planHeartbeat(invocation);
    if (flags.interval !== undefined) await checkInterval(client, asked, flags.interval);
    const collectable = flags.rm && !asked.forPod && { [GC_LABEL]: 'true' };
    const spec = { ...asked, continuous: true, labels: { ...asked.labels, ...collectable } };
    // Deleting a pod needs its UID, so find out now whether we may read it.
    if (flags.rm && spec.forPod) await client.pods(namespace).get(spec.name);
    const child = command.length > 0 && !client.dryRun ? new Child(streams, env) : undefined;
    const interruption = new Interruption();
    const first = await Promise.race([
      establish(invocation, { client, namespace, spec, tie }, true),
      giveUpAfter(interruption),
    ]);
    if (flags.output || client.dryRun)
      printResult(invocation, first.lease, first.created ? 'created' : 'renewed');
    if (client.dryRun) return EXIT.ok;
    if (!child) streams.note(`Renewing ${qualifiedName(spec.name)} until stopped.`);
    const done = new AbortController();
    const reports = reportRenewals(streams, spec.name);
    let { lease } = first;
    const beating: BeatOptions = {
      ...reports,
      intervalMs: flags.interval,
      watch: !spec.forPod,
      ended: tie && watchObject(tie.scope, tie.object, done.signal),
      onRenewed: (renewed) => reports.onRenewed?.((lease = renewed)),
    };
    const childEnv = spec.forPod ? env : { ...env, ...heartbeatVariable(lease) };
    let isLost = false;
    try {
      return await withHeartbeat(client, spec, first, beating, async (lost) => {
        if (child) {
          return (
            await child.run({
              argv: command,
              env: childEnv,
              graceMs: DEFAULT_GRACE_MS,
              interruption,
              lost,
            })
          ).exitCode;
        }
        const stopped = AbortSignal.any([lost, interruption.signal]);
        await streams.flush(stopped);
        await systemClock.sleep(Infinity, stopped);
        return EXIT.ok;
      });
    } catch (error) {
      isLost = error instanceof LeaseError;
      throw error;
    } finally {
      done.abort();
      if (flags.rm && !isLost) await remove(client, { ...first, lease }, streams);
    }
  },
});
