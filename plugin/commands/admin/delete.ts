import { toggle } from '../../../shared/flags/flag.js';
import { ApiError } from '../../../shared/kube/errors.js';
import { isKind } from '../../../shared/lease/kind.js';
import type { Lease } from '../../../shared/lease/lease.js';
import { statusOf } from '../../../shared/lease/state.js';
import { collect } from '../../../shared/store/collect.js';
import { recordDeletion } from '../../../shared/store/deletion-event.js';
import { checkAllowed } from '../../../shared/store/errors.js';
import { AGAIN, withLease } from '../../../shared/store/update.js';
import { describeHolding } from '../../../shared/store/wording.js';
import { breakAdvice } from '../../cli/advice.js';
import { openCluster } from '../../cli/cluster.js';
import { defineCommand } from '../../cli/command.js';
import { key, maxSkew, WRITE_FLAGS } from '../../cli/common-flags.js';
import { EXIT, Failure, forEachReporting } from '../../cli/exit.js';
import { checkTarget, parseTarget } from '../../cli/target.js';
import { Results } from '../../output/objects.js';
import { warnIfDoomed } from '../../reaping/announce.js';

export const deleteLease = defineCommand({
  name: 'delete',
  suggestFor: ['rm', 'remove'],
  usage: 'NAME...',
  summary: 'Delete Leases that are free or expired',
  details:
    'It exits 75 for a Lease that is live. Forcing the delete of a held lock lets the next holder start before the old one has stopped: "break" is the safe way. pod/NAME deletes the pod\'s Lease. A pod that is labelled for reaping is then reaped for having none: "keep" is the way to save it.',
  examples: [
    ['Delete two Leases that are no longer used', 'kubectl lease delete deploy-v1 agent-7'],
  ],
  flags: {
    key,
    force: toggle('Delete even a live Lease, one that owns objects, or a system Lease'),
    'ignore-not-found': toggle('Succeed for a Lease that does not exist'),
    'max-skew': maxSkew,
    ...WRITE_FLAGS,
  },
  arity: [1, Infinity],
  completes: ['leases'],
  async run(invocation) {
    const { args, flags, streams } = invocation;
    const targets = args.map((arg) => parseTarget(arg, flags.key));
    const { client, namespace } = openCluster(invocation);
    const leases = client.leases(namespace);
    const results = new Results(invocation);
    const exitCode = await forEachReporting(targets, streams, async (target) => {
      let found: Lease | undefined;
      await withLease(leases, target.name, async (seen) => {
        if (!seen) return undefined;
        found = checkTarget(target, seen.lease);
        checkAllowed(found, 'delete', flags.force);
        if (flags.force) return leases.delete(found);
        const outcome = await collect(leases, seen, flags['max-skew']);
        if (outcome !== 'unproven') return outcome === 'changed' ? AGAIN : undefined;
        const now = client.now();
        const doubt = statusOf(seen, now).state === 'Expired' ? ', but that is not yet proven' : '';
        throw new Failure(
          EXIT.busy,
          `lease ${target.name} is ${describeHolding(seen, now)}${doubt}: deleting it needs --force${breakAdvice(invocation, seen.lease)}`,
        );
      });
      if (found) {
        results.add(found, 'deleted');
        if (isKind(found, 'owner'))
          for (const line of await recordDeletion(client, found, 'delete --force'))
            streams.note(line);
        if (isKind(found, 'pod')) await warnIfDoomed(invocation, client, found);
      } else if (!flags['ignore-not-found']) {
        throw new ApiError(404, `lease ${target.name} does not exist in namespace ${namespace}`);
      }
    });
    results.finish(targets.length === 1);
    return exitCode;
  },
});
