import { isUnknownOutcome } from '../../../shared/kube/errors.js';
import type { Lease } from '../../../shared/lease/lease.js';
import { holderOf, isFree } from '../../../shared/lease/state.js';
import { saveEnding } from '../../../shared/lock/release.js';
import { givenUp } from '../../../shared/lock/rules/hold.js';
import { isStopping } from '../../../shared/lock/rules/placeholders.js';
import { longestStepSeconds } from '../../../shared/lock/rules/steps.js';
import { checkAllowed } from '../../../shared/store/errors.js';
import { withLease } from '../../../shared/store/update.js';
import { describeHolding } from '../../../shared/store/wording.js';
import { quote } from '../../../shared/text/input-error.js';
import { openCluster } from '../../cli/cluster.js';
import { defineCommand } from '../../cli/command.js';
import { force, HOLDER_FLAGS, key, WRITE_FLAGS } from '../../cli/common-flags.js';
import { EXIT, Failure } from '../../cli/exit.js';
import { parseLockName } from '../../cli/target.js';
import { printResult } from '../../output/objects.js';
import { resolveHolder } from './holder.js';

export const release = defineCommand({
  name: 'release',
  usage: 'NAME',
  summary: 'Give up a lock that you hold',
  details:
    'Releasing a lock that is free or missing succeeds, and it exits 75 if another holds the lock. A "run --reentrant" that still runs under the hold is stopped before the lock passes on. In a clean-up step, name the holder: all of one user\'s scripts on one host share the default one, and can release each other\'s lock.',
  examples: [['The last step of a CI job', 'kubectl lease release deploy --holder "$RUN_ID"']],
  flags: { key, ...HOLDER_FLAGS, force, ...WRITE_FLAGS },
  arity: [1, 1],
  completes: ['leases'],
  async run(invocation) {
    const { args, flags, streams } = invocation;
    const name = parseLockName(args[0], flags.key);
    const cluster = openCluster(invocation);
    const { client, namespace } = cluster;
    const holder = await resolveHolder(invocation, cluster);
    const leases = client.leases(namespace);
    let wrote = false;
    const report = (lease: Lease): number => {
      printResult(invocation, lease, 'released');
      if (isStopping(lease)) {
        streams.note(
          `${name} is free once the steps that run under it have stopped, in ${longestStepSeconds(lease)}s at most.`,
        );
      }
      return EXIT.ok;
    };
    return withLease(leases, name, async (seen) => {
      if (!seen) {
        streams.note(`lease ${name} does not exist in namespace ${namespace}: nothing to release`);
        return EXIT.ok;
      }
      checkAllowed(seen.lease, 'free', true);
      const isOurs = holderOf(seen.lease) === holder.name;
      if (isStopping(seen.lease, holder.name)) return report(seen.lease);
      // After a write that got no reply, another holder means that ours went through.
      if (isFree(seen.lease) || (wrote && !isOurs)) {
        printResult(invocation, seen.lease, wrote ? 'released' : 'is already free');
        return EXIT.ok;
      }
      if (!isOurs) {
        throw new Failure(
          EXIT.busy,
          `lock ${name} is ${describeHolding(seen, client.now())}; you are ${quote(holder.name)}`,
        );
      }
      checkAllowed(seen.lease, 'free', flags.force);
      const lease = await saveEnding(
        leases,
        givenUp(seen.lease, { how: 'released' }, client.now().wallMs),
      ).catch((error: unknown) => {
        wrote ||= isUnknownOutcome(error);
        throw error;
      });
      return report(lease);
    });
  },
});
