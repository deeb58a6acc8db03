import { toggle, ttlSeconds } from '../../../shared/flags/flag.js';
import { beat, type Beat } from '../../../shared/heartbeat/beat.js';
import { hasStatus } from '../../../shared/kube/errors.js';
import { unlessForbidden } from '../../../shared/kube/retry.js';
import { isShared } from '../../../shared/lease/guards.js';
import { isKind } from '../../../shared/lease/kind.js';
import { NAMESPACE_LEASE } from '../../../shared/lease/labels.js';
import type { Lease } from '../../../shared/lease/lease.js';
import { holderOf, isFree, type ObservedLease } from '../../../shared/lease/state.js';
import { storedTtlSeconds } from '../../../shared/lease/transitions.js';
import { checkNoRival, furtherSlotOf } from '../../../shared/lock/own-slots.js';
import { renewedHold } from '../../../shared/lock/rules/hold.js';
import { everHadSlots } from '../../../shared/lock/rules/slots.js';
import { longestStepSeconds } from '../../../shared/lock/rules/steps.js';
import type { Client } from '../../../shared/store/client.js';
import { checkAllowed } from '../../../shared/store/errors.js';
import { withLease } from '../../../shared/store/update.js';
import { describeHolding } from '../../../shared/store/wording.js';
import { checkMayShorten, noteRenewal } from '../../../shared/subjects/renewal.js';
import { formatSeconds } from '../../../shared/text/duration.js';
import { quote } from '../../../shared/text/input-error.js';
import type { Now } from '../../../shared/time/now.js';
import { defineCommand } from '../../cli/command.js';
import { HOLDER_FLAGS, key, WRITE_FLAGS } from '../../cli/common-flags.js';
import { EXIT, Failure } from '../../cli/exit.js';
import { openTarget } from '../../cli/lease-lookup.js';
import { checkTarget } from '../../cli/target.js';
import { printResult } from '../../output/objects.js';
import { announceDeletion } from '../../reaping/announce.js';
import { warnIfTtlDiffers } from '../heartbeat/start.js';
import { resolveHolder } from './holder.js';
import { checkIsThisJob } from './job.js';

function checkIsOurs(seen: ObservedLease, holder: string, now: Now): void {
  const { lease } = seen;
  const { name } = lease.metadata;
  if (isFree(lease))
    throw new Failure(EXIT.lost, `lease ${name} is free, so there is nothing to renew: acquire it`);
  if (isShared(lease) || holderOf(lease) === holder) return;
  const holding = describeHolding(seen, now);
  throw new Failure(EXIT.busy, `lease ${name} is ${holding}; you are ${quote(holder)}`);
}

/** The rights that were given inside a Namespace go with it, so a 403 may mean that it has gone. */
async function checkNotGone(client: Client, name: string): Promise<void> {
  const isGone = await client
    .namespaces()
    .find(name)
    .then((found) => !found || found.metadata.deletionTimestamp, unlessForbidden);
  if (isGone) throw new Failure(EXIT.lost, `namespace ${name} is gone`);
}

export const renew = defineCommand({
  name: 'renew',
  suggestFor: ['extend', 'refresh'],
  usage: 'NAME|KIND/NAME',
  summary: 'Renew a Lease once',
  details:
    "Only its holder may renew a lock. Anyone may renew a pod's Lease, or one that is held in its own name. KIND/NAME renews the Lease that owns the object, and so all that it owns. It exits 75 if another holds the Lease, and 76 if it is free or gone.",
  examples: [
    ['Extend a lock between two CI steps', 'kubectl lease renew deploy --holder "$JOB_ID"'],
    ['Give a pod one more hour', 'kubectl lease renew pod/debug --ttl 1h'],
  ],
  flags: {
    ttl: ttlSeconds('A new duration (default: what is stored)', 1),
    key,
    ...HOLDER_FLAGS,
    force: toggle('Shorten a shared Lease, or change a system Lease'),
    ...WRITE_FLAGS,
  },
  arity: [1, 1],
  completes: ['leases', 'pods', 'objects'],
  async run(invocation) {
    const { flags, streams } = invocation;
    const [target, cluster] = await openTarget(invocation, flags.key);
    const { name } = target;
    const { client, namespace } = cluster;
    const holder = await resolveHolder(invocation, cluster);
    const leases = client.leases(namespace);
    const terms = { namespace, name, ttlSeconds: flags.ttl, force: flags.force };
    let earlier: Lease | undefined;
    const next = async ({ seen, ttlSeconds }: Beat): Promise<Lease> => {
      if (!seen)
        throw new Failure(EXIT.lost, `lease ${name} does not exist in namespace ${namespace}`);
      checkAllowed(checkTarget(target, seen.lease), 'renew', flags.force);
      if (!target.forPod) checkIsOurs(seen, holder.name, client.now());
      checkIsThisJob(seen.lease, holder);
      if ((ttlSeconds ?? Infinity) < (storedTtlSeconds(seen.lease) ?? 0))
        await checkMayShorten(client, seen.lease);
      if (everHadSlots(seen.lease)) await checkNoRival(client, terms, seen.lease);
      earlier = seen.lease;
      return renewedHold(seen.lease, client.now().wallMs, ttlSeconds);
    };
    const { lease } = await withLease(leases, name, async (first) => {
      const isElsewhere = !target.forPod && (!first || holderOf(first.lease) !== holder.name);
      const further = isElsewhere && (await furtherSlotOf(holder.name, leases, name, first?.lease));
      return beat(client, { terms, next }, { seen: further || first, call: {} });
    }).catch(async (error: unknown) => {
      if (hasStatus(error, 403) && name === NAMESPACE_LEASE) await checkNotGone(client, namespace);
      throw error;
    });
    if (everHadSlots(lease)) await checkNoRival(client, terms, lease);
    await noteRenewal(client, lease, flags.ttl ? { earlier, force: flags.force } : undefined);
    const stored = lease.spec?.leaseDurationSeconds;
    if (flags.ttl && flags.ttl < longestStepSeconds(lease))
      streams.warn(
        `the ttl is ${formatSeconds(stored ?? 0)}, since a step that runs under this hold counts on it`,
      );
    else warnIfTtlDiffers(streams, flags.ttl, stored);
    printResult(invocation, lease, 'renewed');
    if (isKind(lease, 'namespace'))
      await announceDeletion(invocation, client, {
        namespace,
        lease,
        what: [`namespace/${namespace}`],
      });
    return EXIT.ok;
  },
});
