import { whileRenewing } from '../../../shared/heartbeat/loop.js';
import { kindOf } from '../../../shared/kube/discovery.js';
import { unlessForbidden } from '../../../shared/kube/retry.js';
import { isKind } from '../../../shared/lease/kind.js';
import type { Lease } from '../../../shared/lease/lease.js';
import { renewed } from '../../../shared/lease/transitions.js';
import { Refusal } from '../../../shared/store/errors.js';
import { withLease } from '../../../shared/store/update.js';
import { keepNamespace } from '../../../shared/subjects/namespace/keeping.js';
import {
  findDependents,
  objectScope,
  readObject,
  readOwnerObject,
  titleOf,
  type Dependent,
  type ObjectScope,
} from '../../../shared/subjects/objects/dependents.js';
import { Keeping } from '../../../shared/subjects/owner/keeping.js';
import { whyNeverAdopted } from '../../../shared/subjects/owner/rules/adoption.js';
import { referenceTo } from '../../../shared/subjects/owner/rules/ownership.js';
import { keepPod } from '../../../shared/subjects/pod/keeping.js';
import { messageOf } from '../../../shared/text/error-text.js';
import { InputError } from '../../../shared/text/input-error.js';
import { openCluster } from '../../cli/cluster.js';
import { defineCommand, type Invocation } from '../../cli/command.js';
import { force, WRITE_FLAGS } from '../../cli/common-flags.js';
import { EXIT, Failure, report } from '../../cli/exit.js';
import {
  namesAnObject,
  parseNamespace,
  parseReference,
  parseTarget,
  type Reference,
} from '../../cli/target.js';
import { dryRunSuffix, formatOne, type Printing } from '../../output/objects.js';
import { changeEach } from './changed-objects.js';

type KeepInvocation = Invocation<Printing['flags']>;

/** What follows the keeping of any objects. It throws if their namespace takes `what` all the same. */
async function finish(keeping: Keeping, what: string | undefined): Promise<void> {
  await keeping.updateRecords();
  if (what) await keeping.checkNamespaceStays(what);
}

async function keepOne(invocation: KeepInvocation, reference: Reference): Promise<number> {
  const scope = objectScope(openCluster(invocation));
  const keeping = new Keeping(scope);
  const object = await readObject(scope, reference);
  const title = titleOf(object);
  if (whyNeverAdopted(kindOf(object.type)))
    throw new Refusal(`${title} is of a kind that no heartbeat ever owns`);
  await keeping.checkOwnersStay(object);
  await changeEach(invocation, scope, [object], async () => {
    const kept = await keeping.keep(object);
    await finish(keeping, object.type.namespaced ? title : undefined);
    return { object: kept, outcome: 'kept' };
  });
  return EXIT.ok;
}

/** The Lease stays: deleting it would stop its heartbeat's CMD, and take whatever is adopted meanwhile. */
async function keepAll(invocation: KeepInvocation, name: string): Promise<number> {
  const scope = objectScope(openCluster(invocation));
  const { client, namespace } = scope;
  const leases = client.leases(namespace);
  const lease = await withLease(leases, name, async (seen) => {
    const hint = `To keep a pod, name it as pod/${name}`;
    if (!seen)
      throw new Failure(
        EXIT.lost,
        `lease ${name} does not exist in namespace ${namespace}. ${hint}`,
      );
    if (!isKind(seen.lease, 'owner'))
      throw new InputError(`lease ${name} owns no objects. ${hint}`);
    // It may have expired already.
    const saved = await leases
      .save(renewed(seen.lease, client.now().wallMs))
      .catch(unlessForbidden);
    return saved ?? seen.lease;
  });
  return whileRenewing(client, lease, () => keepDependents(invocation, scope, lease));
}

async function keepDependents(
  invocation: KeepInvocation,
  scope: ObjectScope,
  lease: Lease,
): Promise<number> {
  const { name } = lease.metadata;
  const { dependents, unread } = await findDependents(scope, [lease], true);
  const objects = dependents.get(lease.metadata.uid) ?? [];
  const faults = [...unread].map(
    ([kind, why]) => new Error(`no ${kind} was kept: ${messageOf(why)}`) as unknown,
  );
  const keeping = new Keeping(scope);
  const kept: Dependent[] = [];
  const note = (error: unknown): undefined => void faults.push(error);
  await changeEach(invocation, scope, objects, async (one) => {
    const object = await keeping.keep(one).catch(note);
    if (object) kept.push(object);
    return object && { object, outcome: 'kept' };
  });
  const [current] = await Promise.all([
    readOwnerObject(scope, referenceTo(lease)),
    finish(keeping, kept.length > 0 ? `what lease ${name} owned` : undefined).catch(note),
  ]);
  // The search finds nothing that Kubernetes has already deleted.
  if (!current || current.metadata.deletionTimestamp) {
    faults.unshift(
      new Failure(
        EXIT.lost,
        `lease ${name} was deleted meanwhile, and took what was not kept by then`,
      ),
    );
  }
  if (objects.length + faults.length === 0) invocation.streams.note(`lease ${name} owns nothing.`);
  return faults.map((error) => report(error, invocation.streams))[0] ?? EXIT.ok;
}

async function keepWhole(invocation: KeepInvocation, name: string): Promise<number> {
  const scope = objectScope(openCluster(invocation));
  const type = await scope.discovery.findExactly({ apiVersion: 'v1', kind: 'Namespace' });
  const { metadata } = await keepNamespace(scope.client, name);
  await changeEach(invocation, scope, [{ object: { type, metadata }, outcome: 'kept' }], (one) =>
    Promise.resolve(one),
  );
  return EXIT.ok;
}

export const keep = defineCommand({
  name: 'keep',
  usage: 'NAME|KIND/NAME',
  summary: 'Save a pod, another object, or all that a Lease owns',
  details:
    "It marks the object as kept, which also overrides its Namespace, and takes it from the Lease or the armed Namespace that owns it. A pod's own Lease is deleted. For NAME it does this to every object that the Lease owns, and the heartbeat goes on. Once it has succeeded, no heartbeat's end deletes them. It exits 76 if it came too late.",
  examples: [
    ['Keep pod debug, whatever becomes of its heartbeat', 'kubectl lease keep pod/debug'],
    ['Keep a whole test environment, to look into a failure', 'kubectl lease keep pr-42'],
  ],
  flags: { force, ...WRITE_FLAGS },
  arity: [1, 1],
  completes: ['leases', 'pods', 'objects'],
  async run(invocation) {
    const { args, flags, streams } = invocation;
    const whole = parseNamespace(args[0]);
    if (whole) return keepWhole(invocation, whole);
    if (namesAnObject(args[0])) return keepOne(invocation, parseReference(args[0] ?? ''));
    const { name, forPod } = parseTarget(args[0]);
    if (!forPod) return keepAll(invocation, name);
    const scope = objectScope(openCluster(invocation));
    const { client } = scope;
    const keeping = new Keeping(scope);
    const lease = await keepPod(scope, keeping, name, flags.force);
    await finish(keeping, `pod/${name}`);
    if (!flags.output) streams.line(`pod/${name} kept${dryRunSuffix(client.dryRun)}`);
    else if (lease) streams.write(formatOne(flags.output, lease));
    return EXIT.ok;
  },
});
