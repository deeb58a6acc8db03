import { durationMs, toggle } from '../../../shared/flags/flag.js';
import { keyOf } from '../../../shared/kube/objects.js';
import { unlessForbidden } from '../../../shared/kube/retry.js';
import { whoAmI } from '../../../shared/kube/reviews.js';
import { isGarbage } from '../../../shared/lease/garbage.js';
import { whyRefused } from '../../../shared/lease/guards.js';
import { firstObserved, type ObservedLease } from '../../../shared/lease/state.js';
import { collect } from '../../../shared/store/collect.js';
import { InputError } from '../../../shared/text/input-error.js';
import { openCluster } from '../../cli/cluster.js';
import { defineCommand } from '../../cli/command.js';
import { allNamespaces, force, maxSkew, selector, WRITE_FLAGS } from '../../cli/common-flags.js';
import { forEachReporting } from '../../cli/exit.js';
import { Results } from '../../output/objects.js';

export const gc = defineCommand({
  name: 'gc',
  usage: '-l SELECTOR|--all',
  summary: 'Delete expired Leases',
  details:
    "It deletes a Lease only when its expiry is proven, and only if nobody renews it first. It leaves alone pods' Leases, those that own objects, locks that record a success of --once, and held Leases with no duration, such as Terraform's state locks.",
  examples: [
    ['Remove the members that have died', 'kubectl lease gc -l app=agent'],
    [
      'See what has lain unused for a week',
      'kubectl lease gc --all -A --free --older-than 7d --dry-run',
    ],
  ],
  flags: {
    selector,
    all: toggle('Consider every Lease in the namespace'),
    'all-namespaces': allNamespaces,
    'older-than': durationMs('Only those that nobody has written for this long'),
    free: toggle('Delete free Leases too'),
    force,
    'max-skew': maxSkew,
    ...WRITE_FLAGS,
  },
  arity: [0, 0],
  async run(invocation) {
    const { flags, streams } = invocation;
    if (flags.all === Boolean(flags.selector))
      throw new InputError('give either --selector or --all');
    const { client, namespace } = openCluster(invocation);
    const sweep = { olderThanMs: flags['older-than'] ?? 0, free: flags.free };
    // Ages and expiries both rest on the API server's own time.
    await whoAmI(client).catch(unlessForbidden);
    const garbage: ObservedLease[] = [];
    const scope = client.leases(flags['all-namespaces'] ? undefined : namespace);
    for await (const { items } of scope.pages({ labelSelector: flags.selector })) {
      const page = items.map((lease) => firstObserved(lease, client.now()));
      garbage.push(...page.filter((seen) => isGarbage(seen, sweep, client.now())));
    }
    const results = new Results(invocation);
    const exitCode = await forEachReporting(garbage, streams, async (seen) => {
      const { lease } = seen;
      const skip = (why: string): void => streams.note(`Skipped ${keyOf(lease)}: ${why}.`);
      const why = whyRefused(lease, 'collect', flags.force);
      if (why) return skip(why);
      const outcome = await collect(
        client.leases(lease.metadata.namespace),
        seen,
        flags['max-skew'],
      );
      const where = flags['all-namespaces'] ? ` from ${lease.metadata.namespace} namespace` : '';
      if (outcome === 'deleted') results.add(lease, `deleted${where}`);
      else skip(outcome === 'changed' ? 'it has just changed' : 'its expiry is not proven');
    });
    results.finish(false);
    if (garbage.length === 0) streams.note('Nothing to collect.');
    return exitCode;
  },
});
