import { setReapLabel } from '../../../shared/heartbeat/pods.js';
import { hasStatus } from '../../../shared/kube/errors.js';
import { isSystemLease } from '../../../shared/lease/guards.js';
import { isPodBacked } from '../../../shared/lease/stamp.js';
import { withLease } from '../../../shared/store/update.js';
import { InputError } from '../../../shared/text/input-error.js';
import { openCluster } from '../../cli/cluster.js';
import { defineCommand } from '../../cli/command.js';
import { force, WRITE_FLAGS } from '../../cli/common-flags.js';
import { EXIT, Failure } from '../../cli/exit.js';
import { parseTarget } from '../../cli/target.js';
import { formatOne } from '../../output/objects.js';

export const keep = defineCommand({
  name: 'keep',
  usage: 'pod/NAME',
  summary: 'Save a pod from reaping',
  details:
    "It labels the pod kubectl-lease.io/reap=false, which also overrides its Namespace, and then deletes the pod's Lease. Once it has succeeded, the reaper cannot delete the pod. It exits 76 if it came too late.",
  examples: [['Keep pod debug, whatever becomes of its heartbeat', 'kubectl lease keep pod/debug']],
  flags: { force, ...WRITE_FLAGS },
  arity: [1, 1],
  completes: ['pods'],
  async run(invocation) {
    const { args, flags, streams } = invocation;
    const { name, forPod } = parseTarget(args[0]);
    if (!forPod) throw new InputError(`name the pod as pod/${name}`);
    const { client, namespace } = openCluster(invocation);
    const pods = client.pods(namespace);
    const { metadata } = await pods.get(name);
    // Whatever else has changed in the pod, keeping it is safe.
    const pod = await setReapLabel(
      client,
      { ...metadata, resourceVersion: undefined },
      'false',
    ).catch(async (error: unknown) => {
      // The API server reports a patch with the UID of an earlier pod as invalid.
      const current = hasStatus(error, 404, 409, 422) ? await pods.find(name) : { metadata };
      if (current?.metadata.uid === metadata.uid) throw error;
      throw new Failure(EXIT.lost, `pod ${name} ${current ? 'was replaced' : 'is gone'}`);
    });
    if (pod.metadata.deletionTimestamp)
      throw new Failure(EXIT.lost, `pod ${name} is already terminating`);
    const leases = client.leases(namespace);
    const lease = await withLease(leases, name, async (seen) => {
      if (!seen || !isPodBacked(seen.lease)) return undefined;
      if (isSystemLease(seen.lease) && !flags.force) return undefined;
      await leases.delete(seen.lease);
      return seen.lease;
    });
    if (!flags.output) streams.line(`pod/${name} kept${client.dryRun ? ' (server dry run)' : ''}`);
    else if (lease) streams.write(formatOne(flags.output, lease));
    return EXIT.ok;
  },
});
