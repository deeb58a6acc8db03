import {
  choice,
  durationMs,
  toggle,
  ttlSeconds,
  value,
  wholeNumber,
} from '../../../shared/flags/flag.js';
import { DEFAULT_TTL_SECONDS } from '../../../shared/lease/labels.js';
import { enclosingHolds } from '../../../shared/lock/enclosing.js';
import { releaseLock } from '../../../shared/lock/release.js';
import { checkSlots } from '../../../shared/lock/request.js';
import type { HeldLock } from '../../../shared/lock/session.js';
import type { Client } from '../../../shared/store/client.js';
import { InputError } from '../../../shared/text/input-error.js';
import { openCluster } from '../../cli/cluster.js';
import { defineCommand } from '../../cli/command.js';
import {
  annotation,
  force,
  HOLDER_FLAGS,
  key,
  maxSkew,
  reason,
  WRITE_FLAGS,
} from '../../cli/common-flags.js';
import { EXIT, Failure } from '../../cli/exit.js';
import { parseLockName, parseParent } from '../../cli/target.js';
import { dryRunSuffix, printResult, qualifiedName } from '../../output/objects.js';
import type { Streams } from '../../output/streams.js';
import { Interruption } from '../../process/interruption.js';
import { resolveHolder } from './holder.js';
import { thisJob } from './job.js';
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

export const acquireCommand = defineCommand({
  name: 'acquire',
  suggestFor: ['lock'],
  usage: 'NAME',
  summary: 'Take a lock, and print its fencing token',
  details:
    'The lock is yours until its ttl runs out, or until "release". Nothing stops your work when it runs out: "run" does that. It exits 75 if another holds the lock. Acquiring again succeeds only for a holder that was named by a flag or by KUBECTL_LEASE_HOLDER. With --slots the holder must be named: "renew", "release" and "run --reentrant" find its slot by that name.',
  examples: [
    [
      'Hold a lock across the steps of a CI job',
      'kubectl lease acquire deploy --holder "$JOB_ID" --ttl 30m --wait',
    ],
    [
      'Hold one of three test databases, and print which: 0, 1 or 2',
      'kubectl lease acquire db --slots 3 --holder "$JOB_ID" --wait -o slot',
    ],
    [
      'Freeze changes for two hours, once the running deploy has ended',
      'kubectl lease acquire deploy --next --holder freeze --ttl 2h --reason "incident 4711"',
    ],
  ],
  flags: {
    ttl: ttlSeconds('How long it lasts unless renewed (default 60s)', 1),
    slots: value('Let this many hold it at once (default 1)', wholeNumber),
    key,
    ...HOLDER_FLAGS,
    reason,
    wait: toggle('Wait in the queue if it is held'),
    next: toggle(
      'Wait at the head of the queue, and then keep out the callers of every slot and key',
    ),
    timeout: durationMs('Wait, but give up after this long'),
    label: lockLabels,
    annotation,
    force,
    'max-skew': maxSkew,
    ...WRITE_FLAGS,
    output: choice(
      'Print the Lease, or the number of its slot',
      ['json', 'yaml', 'name', 'slot'],
      'o',
    ),
  },
  arity: [1, 1],
  completes: ['leases'],
  async run(invocation) {
    const { args, flags, streams } = invocation;
    const name = parseLockName(args[0], flags.key);
    const slots = checkSlots(name, flags.slots ?? 1);
    if (slots > 1 && flags.next)
      throw new InputError('--next takes every slot: give it or --slots, not both');
    const cluster = openCluster(invocation);
    const holder = await resolveHolder(invocation, cluster);
    // Scripts that share user@host would release each other's slots.
    if (slots > 1 && !holder.explicit)
      throw new InputError(
        '--slots needs a holder of its own: give --holder, or set KUBECTL_LEASE_HOLDER',
      );
    const request = {
      namespace: cluster.namespace,
      name,
      slots,
      key: flags.key,
      parent: parseParent(args[0], flags.key),
      job: holder.explicit ? undefined : thisJob(),
      labels: flags.label,
      annotations: flags.annotation,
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
      const { output } = flags;
      if (output !== 'slot' && (output || flags['dry-run']))
        printResult({ streams, flags: { ...flags, output } }, held.lease, 'acquired');
      else {
        const which = slots > 1 ? `: slot ${held.slot} of 0 to ${slots - 1}` : '';
        const dry = dryRunSuffix(flags['dry-run']);
        streams.note(`${qualifiedName(held.lease.metadata.name)} acquired${which}${dry}`);
        streams.line(output ? String(held.slot) : held.token);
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
