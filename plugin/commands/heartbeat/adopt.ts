import { repeated, toggle, type Values } from '../../../shared/flags/flag.js';
import {
  adoptObject,
  checkAdoptable,
  checkPlace,
  dryRunAdoption,
  inBatches,
  objectScope,
  resourceOf,
  titleOf,
  type Dependent,
  type ObjectScope,
} from '../../../shared/heartbeat/dependents.js';
import { whileRenewing } from '../../../shared/heartbeat/loop.js';
import {
  makeOwner,
  nameOf,
  overruledConsent,
  ownershipIn,
  readNamespace,
  readOwner,
} from '../../../shared/heartbeat/owner-lease.js';
import { referenceTo } from '../../../shared/heartbeat/rules/ownership.js';
import { withMetadata, type KubeObject, type Metadata } from '../../../shared/kube/objects.js';
import { unlessForbidden } from '../../../shared/kube/retry.js';
import type { Lease } from '../../../shared/lease/lease.js';
import { InputError } from '../../../shared/text/input-error.js';
import { openCluster } from '../../cli/cluster.js';
import { defineCommand, type Invocation } from '../../cli/command.js';
import { WRITE_FLAGS } from '../../cli/common-flags.js';
import { EXIT, forEachReporting } from '../../cli/exit.js';
import { parseReference, parseTarget, type Reference } from '../../cli/target.js';
import { formatManifests } from '../../output/objects.js';
import { announceDeletion } from '../../reaping/announce.js';
import { namedServer } from '../../reaping/server-flag.js';
import { changeEach } from './changed-objects.js';
import { MANIFEST_LIMIT, readManifests } from './manifests.js';
import { checkNotReplaced } from './variable.js';

const FLAGS = {
  filename: {
    ...repeated('A manifest, a folder of them, or - for stdin; may be repeated', (paths) => paths),
    short: 'f',
  },
  local: toggle('Change no object: print the manifests with the owner added'),
  force: toggle('Adopt even an object that was kept'),
  'dry-run': WRITE_FLAGS['dry-run'],
  output: { ...WRITE_FLAGS.output, describe: 'Print the objects: json|yaml|name' },
};

type AdoptInvocation = Invocation<Values<typeof FLAGS>>;

interface Candidate extends Dependent {
  /** Undefined for KIND/NAME. */
  readonly manifest?: KubeObject;
}

/** Returns the object as the cluster has it. With --local it need not be there yet. */
async function check(
  { flags }: AdoptInvocation,
  scope: ObjectScope,
  lease: Lease,
  candidate: Candidate,
): Promise<Dependent> {
  const { type, manifest } = candidate;
  const name = manifest ? (manifest.metadata.name as string | undefined) : candidate.metadata.name;
  const resource = resourceOf(scope, type);
  checkPlace(scope, candidate);
  if (flags.local) {
    await checkAdoptable(scope, candidate, lease, flags.force);
    // `kubectl apply` would add the owner to an object that exists.
    const live = name && (await resource.find(name).catch(unlessForbidden));
    if (live) await checkAdoptable(scope, { type, metadata: live.metadata }, lease, flags.force);
    return candidate;
  }
  if (!name) throw new InputError(`${titleOf(candidate)} has only a generateName: use --local`);
  const object = { type, metadata: (await resource.get(name)).metadata };
  await dryRunAdoption(scope, object, lease, flags.force);
  return object;
}

function withOwner(manifest: KubeObject, lease: Lease): KubeObject {
  const { namespace } = lease.metadata;
  return withMetadata(manifest, { namespace, ownerReferences: [referenceTo(lease)] });
}

async function candidatesOf(
  scope: ObjectScope,
  references: Reference[],
  manifests: KubeObject[],
): Promise<Candidate[]> {
  const candidates: Candidate[] = [];
  for (const { kind, name } of references) {
    candidates.push({ type: await scope.discovery.find(kind), metadata: { name } });
  }
  for (const manifest of manifests) {
    const { name, generateName, ownerReferences, ...rest } =
      manifest.metadata as Partial<Metadata> & { generateName?: string };
    const metadata = {
      ...rest,
      name: name ?? generateName ?? '',
      ownerReferences: ownerReferences ?? [],
    };
    candidates.push({ type: await scope.discovery.findExactly(manifest), metadata, manifest });
  }
  return candidates;
}

async function adoptAll(
  invocation: AdoptInvocation,
  scope: ObjectScope,
  found: Lease,
  references: Reference[],
  manifests: KubeObject[],
): Promise<number> {
  const [{ flags, streams }, { client, namespace }] = [invocation, scope];
  const place = await readNamespace(client, namespace);
  const candidates = await candidatesOf(scope, references, manifests);
  const checks = await inBatches(candidates, (candidate) =>
    Promise.allSettled([check(invocation, scope, found, candidate)]),
  );
  const objects = new Map<string, Dependent>();
  const exitCode = await forEachReporting(checks.flat(), streams, (outcome) => {
    if (outcome.status === 'rejected') throw outcome.reason;
    objects.set(titleOf(outcome.value), outcome.value);
    return Promise.resolve();
  });
  if (exitCode !== EXIT.ok) return exitCode;

  const lease = await makeOwner(client, nameOf(found), ownershipIn(place, [...objects.keys()]));
  const printed = manifests.map((manifest) => withOwner(manifest, lease));
  if (flags.local && flags.output !== 'name')
    streams.write(formatManifests(flags.output ?? 'yaml', printed));
  else if (flags.local) for (const title of objects.keys()) streams.line(title);
  else {
    await changeEach(invocation, scope, [...objects.values()], 'adopted', (object) =>
      adoptObject(scope, object, lease, flags.force),
    );
  }
  const overruled = overruledConsent(place, 'what is adopted');
  if (overruled) streams.warn(overruled);
  const namespaceLabels = place.metadata.labels ?? {};
  await announceDeletion(invocation, client, {
    namespace,
    lease,
    what: [...objects.keys()],
  });
  return EXIT.ok;
}

async function runAdopt(invocation: AdoptInvocation): Promise<number> {
  const { args, flags, env } = invocation;
  const target = parseTarget(args[0]);
  if (target.forPod)
    throw new InputError("a pod's Lease cannot own objects: give a NAME without pod/");
  const references = args.slice(1).map(parseReference);
  if (references.length > 0 === flags.filename.length > 0)
    throw new InputError('give either KIND/NAME or -f');
  if (flags.local && references.length > 0) throw new InputError('--local needs -f');
  if (flags.local && flags['dry-run']) {
    throw new InputError(
      '--local cannot be a dry run: what it prints is only safe once the Lease is labelled',
    );
  }
  namedServer(env);
  const manifests = await readManifests(flags.filename);
  if (references.length + manifests.length === 0)
    throw new InputError('the manifests hold no objects');

  const scope = objectScope(openCluster(invocation));
  const { client, namespace } = scope;
  const found = await readOwner(client, { namespace, name: target.name });
  checkNotReplaced(found, env);
  return whileRenewing(client, found, () =>
    adoptAll(invocation, scope, found, references, manifests),
  );
}

export const adopt = defineCommand({
  name: 'adopt',
  usage: 'NAME KIND/NAME...|-f FILE',
  summary: 'Have objects deleted when a heartbeat stops',
  details: `It renews the live Lease NAME and makes it the owner of the objects, so that Kubernetes deletes them with it: when it expires, or when "heartbeat --rm" ends. It checks every object before it changes any, and refuses one that is cluster-scoped, is in another namespace or has another owner. It exits 76 if the Lease is missing, expired or replaced. Apply what --local prints at once, to the same cluster: an object whose owner is not there is deleted. The manifests may take ${MANIFEST_LIMIT} in all.`,
  examples: [
    ['Tie two objects to the heartbeat pr-42', 'kubectl lease adopt pr-42 deploy/web svc/web'],
    [
      'Create objects that are tied from the start',
      'kubectl lease adopt pr-42 -f env.yaml --local -o yaml | kubectl apply -f -',
    ],
  ],
  flags: FLAGS,
  arity: [1, Infinity],
  completes: ['leases'],
  completesRest: ['pods', 'objects'],
  run: runAdopt,
});
