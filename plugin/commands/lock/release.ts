import type { Values } from '../../../shared/flags/flag.js';
import { isUnknownOutcome } from '../../../shared/kube/errors.js';
import type { Lease } from '../../../shared/lease/lease.js';
import { holderOf, isFree } from '../../../shared/lease/state.js';
import { furtherSlotOf } from '../../../shared/lock/own-slots.js';
import { saveEnding } from '../../../shared/lock/release.js';
import { givenUp } from '../../../shared/lock/rules/hold.js';
import { isStopping } from '../../../shared/lock/rules/placeholders.js';
import { longestStepSeconds } from '../../../shared/lock/rules/steps.js';
import { Leases } from '../../../shared/store/client.js';
import { checkAllowed } from '../../../shared/store/errors.js';
import { withLease } from '../../../shared/store/update.js';
import { describeHolding } from '../../../shared/store/wording.js';
import { formatSeconds } from '../../../shared/text/duration.js';
import { quote } from '../../../shared/text/input-error.js';
import { breakAdvice } from '../../cli/advice.js';
import { openCluster } from '../../cli/cluster.js';
import { defineCommand, type Invocation } from '../../cli/command.js';
import { force, HOLDER_FLAGS, key, WRITE_FLAGS } from '../../cli/common-flags.js';
import { EXIT, Failure } from '../../cli/exit.js';
import { parseLockName } from '../../cli/target.js';
import { printResult } from '../../output/objects.js';
import { resolveHolder, type Holder } from './holder.js';
import { checkIsThisJob } from './job.js';

const FLAGS = { key, ...HOLDER_FLAGS, force, ...WRITE_FLAGS };

type ReleaseInvocation = Invocation<Values<typeof FLAGS>>;

function reportRelease(invocation: ReleaseInvocation, lease: Lease): void {
  printResult(invocation, lease, 'released');
  if (!isStopping(lease)) return;
  const longest = formatSeconds(longestStepSeconds(lease));
  invocation.streams.note(
    `${lease.metadata.name} is free once the steps that run under it have stopped, in ${longest} at most.`,
  );
}

/** `isFirst`: it is the lock's own Lease, so the holder may have a further slot in its place. */
function releaseSlot(
  invocation: ReleaseInvocation,
  leases: Leases,
  name: string,
  caller: Holder,
  isFirst = true,
): Promise<void> {
  const { flags, streams } = invocation;
  const { client, namespace } = leases;
  const holder = caller.name;
  let wrote = false;
  return withLease(leases, name, async (seen) => {
    const isOurs = seen !== undefined && holderOf(seen.lease) === holder;
    if (isFirst && !isOurs && !wrote) {
      const own = await furtherSlotOf(holder, leases, name, seen?.lease);
      if (own) return releaseSlot(invocation, leases, own.lease.metadata.name, caller, false);
    }
    if (!seen)
      return streams.note(
        `lease ${name} does not exist in namespace ${namespace}: nothing to release`,
      );
    checkAllowed(seen.lease, 'free', true);
    if (isStopping(seen.lease, holder)) return reportRelease(invocation, seen.lease);
    // After a write that got no reply, another holder means that ours went through.
    if (isFree(seen.lease) || (wrote && !isOurs))
      return printResult(invocation, seen.lease, wrote ? 'released' : 'is already free');
    if (!isOurs) {
      throw new Failure(
        EXIT.busy,
        `lock ${name} is ${describeHolding(seen, client.now())}; you are ${quote(holder)}${breakAdvice(invocation, seen.lease)}`,
      );
    }
    checkIsThisJob(seen.lease, caller);
    checkAllowed(seen.lease, 'free', flags.force);
    const next = givenUp(seen.lease, { how: 'released' }, client.now().wallMs);
    const lease = await saveEnding(leases, next).catch((error: unknown) => {
      wrote ||= isUnknownOutcome(error);
      throw error;
    });
    reportRelease(invocation, lease);
  });
}

export const release = defineCommand({
  name: 'release',
  suggestFor: ['unlock'],
  usage: 'NAME',
  summary: 'Give up a lock that you hold',
  details:
    'Releasing a lock that is free or missing succeeds, and it exits 75 if another holds the lock. A "run --reentrant" that still runs under the hold is stopped before the lock passes on. With the default holder, user@host, only the script or terminal that acquired the lock may release it, or renew it, for as long as that runs.',
  examples: [
    ['The last step of a CI job', 'kubectl lease release deploy --holder "$JOB_ID"'],
    ['Lift a change freeze', 'kubectl lease release deploy --holder freeze'],
  ],
  flags: FLAGS,
  arity: [1, 1],
  completes: ['leases'],
  async run(invocation) {
    const name = parseLockName(invocation.args[0], invocation.flags.key);
    const cluster = openCluster(invocation);
    const holder = await resolveHolder(invocation, cluster);
    const leases = cluster.client.leases(cluster.namespace);
    await releaseSlot(invocation, leases, name, holder);
    return EXIT.ok;
  },
});
