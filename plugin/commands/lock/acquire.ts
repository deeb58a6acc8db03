import { durationMs, toggle, ttlSeconds } from '../../../shared/flags/flag.js';
import { DEFAULT_TTL_SECONDS } from '../../../shared/lease/labels.js';
import { enclosingHolds } from '../../../shared/lock/enclosing.js';
import { releaseLock } from '../../../shared/lock/release.js';
import type { HeldLock } from '../../../shared/lock/session.js';
import type { Client } from '../../../shared/store/client.js';
import { openCluster } from '../../cli/cluster.js';
import { defineCommand } from '../../cli/command.js';
import { force, HOLDER_FLAGS, key, maxSkew, reason, WRITE_FLAGS } from '../../cli/common-flags.js';
import { EXIT, Failure } from '../../cli/exit.js';
import { parseLockName } from '../../cli/target.js';
import { printResult, qualifiedName } from '../../output/objects.js';
import type { Streams } from '../../output/streams.js';
import { Interruption } from '../../process/interruption.js';
import { resolveHolder } from './holder.js';
import { lockLabels, takeLock, warnNotReleased } from './take.js';

/** A caller who is told of a failure will not release the lock. */
async function giveBack(client: Client, held: HeldLock, streams: Streams): Promise<void> {
  if (held.reentered || client.dryRun) return;
  const { name, namespace } = held.lease.metadata;
  await releaseLock(client.leases(namespace), held.lease).then(
    () => streams.note(`${qualifiedName(name)} released`),
    warnNotReleased(streams, name),
  );
}

export const acquire = defineCommand({
  name: 'acquire',
  usage: 'NAME',
  summary: 'Take a lock, and print its fencing token',
  details:
    'The lock is yours until its ttl runs out, or until "release". Nothing stops your work when it runs out: "run" does that. It exits 75 if another holds the lock. Acquiring again succeeds only for a holder that was named by a flag or by KUBECTL_LEASE_HOLDER.',
  examples: [
    [
      'Hold a lock across the steps of a CI job',
      'kubectl lease acquire deploy --holder "$RUN_ID" --ttl 30m --wait',
    ],
    [
      'Freeze changes for two hours, once the running deploy has ended',
      'kubectl lease acquire deploy --next --ttl 2h --reason "incident 4711"',
    ],
  ],
  flags: {
    ttl: ttlSeconds('How long it lasts unless renewed (default 60s)', 1),
    key,
    ...HOLDER_FLAGS,
    reason,
    wait: toggle('Wait in the queue if it is held'),
    next: toggle('Wait at the head of the queue, and then keep out the callers of every slot'),
    timeout: durationMs('Wait, but give up after this long'),
    label: lockLabels,
    force,
    'max-skew': maxSkew,
    ...WRITE_FLAGS,
  },
  arity: [1, 1],
  completes: ['leases'],
  async run(invocation) {
    const { args, flags, streams } = invocation;
    const name = parseLockName(args[0], flags.key);
    const cluster = openCluster(invocation);
    const holder = await resolveHolder(invocation, cluster);
    const request = {
      namespace: cluster.namespace,
      name,
      key: flags.key,
      labels: flags.label,
      next: flags.next,
      enclosing: enclosingHolds(invocation.env),
      spec: {
        holder: holder.name,
        ttlSeconds: flags.ttl ?? DEFAULT_TTL_SECONDS,
        ttlIsDefault: flags.ttl === undefined,
        reason: flags.reason,
      },
      reentrant: holder.explicit,
      force: flags.force,
      maxSkewMs: flags['max-skew'],
    };
    const waitMs =
      flags.timeout ?? (flags.wait || (flags.next && !flags['dry-run']) ? Infinity : 0);
    const interruption = new Interruption();
    const held = await takeLock(cluster.client, request, { streams, interruption, waitMs });
    try {
      await held.leftQueue;
      if (flags.output || flags['dry-run']) printResult(invocation, held.lease, 'acquired');
      else {
        streams.note(`${qualifiedName(name)} acquired`);
        streams.line(held.token);
      }
      await streams.flush(interruption.signal);
      if (!interruption.signal.aborted) return EXIT.ok;
      throw new Failure(interruption.exitCode, `interrupted while acquiring lock ${name}`);
    } catch (error) {
      await giveBack(cluster.client, held, streams);
      throw error;
    }
  },
});
