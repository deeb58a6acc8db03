import { toggle, type Values } from '../../../shared/flags/flag.js';
import { whileRenewing } from '../../../shared/heartbeat/loop.js';
import { hasListedClient } from '../../../shared/heartbeat/rules/clients.js';
import { messageOf } from '../../../shared/kube/errors.js';
import { withMetadata, type KubeObject } from '../../../shared/kube/objects.js';
import { isKind } from '../../../shared/lease/kind.js';
import { NAMESPACE_LEASE } from '../../../shared/lease/labels.js';
import type { Lease } from '../../../shared/lease/lease.js';
import { LeaseError, Refusal } from '../../../shared/store/errors.js';
import {
  isArmed,
  namespaceUidOf,
  wasArmed,
} from '../../../shared/subjects/namespace/rules/mark.js';
import { overruledConsent, readNamespace } from '../../../shared/subjects/namespace/veto.js';
import {
  objectScope,
  titleOf,
  type ObjectScope,
} from '../../../shared/subjects/objects/dependents.js';
import { disown, releaseMarked } from '../../../shared/subjects/objects/marked.js';
import { Adoption, referenceForManifest } from '../../../shared/subjects/owner/adoption.js';
import { makeOwner, nameOf, readOwner } from '../../../shared/subjects/owner/lease.js';
import { otherOwnersOf } from '../../../shared/subjects/owner/rules/adoption.js';
import { giveTime } from '../../../shared/subjects/renewal.js';
import { InputError } from '../../../shared/text/input-error.js';
import { openCluster } from '../../cli/cluster.js';
import { defineCommand, type Invocation } from '../../cli/command.js';
import { WRITE_FLAGS } from '../../cli/common-flags.js';
import { EXIT, forEachReporting } from '../../cli/exit.js';
import { parseNamespace, parseTarget } from '../../cli/target.js';
import { formatManifests } from '../../output/objects.js';
import { Interruption } from '../../process/interruption.js';
import { announceDeletion, noteRemover } from '../../reaping/announce.js';
import { namedServer } from '../../reaping/server-flag.js';
import { checkAll, isUnadoptable, type Checked } from './adopt-checks.js';
import { WriteAdoption } from './adopt-writes.js';
import { findCandidates, readSource, SOURCE_FLAGS, type Candidate } from './candidates.js';
import { changeEach } from './changed-objects.js';
import { MANIFEST_LIMIT } from './manifests.js';
import { runRelayed } from './relayed-command.js';
import { checkNotReplaced } from './variable.js';

const FLAGS = {
  ...SOURCE_FLAGS,
  local: toggle('Adopt nothing yet: print the manifests with the owner added'),
  partial: toggle('Pass over what cannot be adopted, with a warning, and adopt the rest'),
  existing: toggle('With --local, also adopt what was there before, unless it is kept'),
  force: toggle('As --existing, and also adopt what is kept, or marked never to be deleted'),
  'dry-run': WRITE_FLAGS['dry-run'],
  output: { ...WRITE_FLAGS.output, describe: 'Print the objects: json|yaml|name' },
};

type AdoptInvocation = Invocation<Values<typeof FLAGS>>;

function isOwned({ verdict: { kind } }: Checked): boolean {
  return kind === 'adopt' || kind === 'adopted';
}

/** What is not adopted comes out as it came in. */
async function asPrinted(
  { client }: ObjectScope,
  manifest: KubeObject,
  checked: Checked | undefined,
  lease: Lease,
): Promise<KubeObject> {
  const { namespace } = lease.metadata;
  if (checked?.verdict.kind === 'inside') return withMetadata(manifest, { namespace });
  if (!checked || !isOwned(checked)) return manifest;
  const { type, metadata } = checked.object;
  const owner = await referenceForManifest(client, checked.object, lease);
  const ownerReferences = [owner, ...otherOwnersOf(metadata, lease)];
  return withMetadata(manifest, { ...(type.namespaced && { namespace }), ownerReferences });
}

/** Warns of what is passed over, and reports what is refused. Returns the exit code. */
function reportChecks(
  { flags, streams }: AdoptInvocation,
  outcomes: readonly PromiseSettledResult<Checked>[],
): Promise<number> {
  const said = new Set<unknown>();
  return forEachReporting(outcomes, streams, (outcome) => {
    if (outcome.status === 'fulfilled') {
      if (outcome.value.verdict.warning) streams.warn(outcome.value.verdict.warning);
    } else if (flags.partial && isUnadoptable(outcome.reason)) {
      streams.warn(`passed over: ${messageOf(outcome.reason)}`);
    } else if (!said.has(messageOf(outcome.reason))) {
      said.add(messageOf(outcome.reason));
      throw outcome.reason;
    }
    return Promise.resolve();
  });
}

/** An object may be named twice. Those with only a generateName are all different. */
function distinct(all: readonly (Checked | undefined)[]): Checked[] {
  const entries = all
    .filter((checked) => checked !== undefined)
    .map(
      (checked) =>
        [checked.object.metadata.name ? titleOf(checked.object) : checked, checked] as const,
    );
  return [...new Map<unknown, Checked>(entries).values()];
}

function shownTitle({ object }: Checked): string {
  return titleOf(object) + (object.metadata.name ? '' : (object.metadata.generateName ?? ''));
}

async function adoptAll(
  invocation: AdoptInvocation,
  scope: ObjectScope,
  finding: Promise<Candidate[]>,
  found: Lease,
  place: KubeObject,
): Promise<number> {
  const { flags, streams } = invocation;
  const { client } = scope;
  const adoption = new Adoption(scope, found, flags.force, flags.existing);
  const candidates = await finding;
  const outcomes = await checkAll(scope, adoption, candidates, flags.local);
  const exitCode = await reportChecks(invocation, outcomes);
  if (exitCode !== EXIT.ok) return exitCode;

  const results = outcomes.map((one) => (one.status === 'fulfilled' ? one.value : undefined));
  const all = distinct(results);
  const taken = all.filter(({ verdict }) => !['marked', 'release'].includes(verdict.kind));
  const owned = taken.filter(isOwned).map(({ object }) => object);
  const record = { titles: owned.map(titleOf), overruled: adoption.overruledAmong(owned) };
  const lease = await makeOwner(client, nameOf(found), record);
  for (const { object, verdict } of all)
    if (verdict.kind === 'release') await disown(scope, object);
  if (!flags.local) {
    await changeEach(invocation, scope, taken, async (checked) =>
      isOwned(checked)
        ? { object: await adoption.adopt(checked.object), outcome: 'adopted' }
        : { object: checked.object, outcome: 'unchanged' },
    );
  } else if (flags.output === 'name') {
    for (const checked of taken) streams.line(shownTitle(checked));
  } else {
    const printed = candidates.flatMap(({ manifest }, index) =>
      manifest ? asPrinted(scope, manifest, results[index], lease) : [],
    );
    streams.write(formatManifests(flags.output ?? 'yaml', await Promise.all(printed)));
  }

  const what = taken.filter((one) => isOwned(one) && one.verdict.goes).map(shownTitle);
  if (candidates.length === 0) streams.note('No objects match, so none was adopted.');
  await announce(invocation, scope, lease, place, what);
  return EXIT.ok;
}

/** Runs CMD, and adopts what it makes. Returns its exit code. */
async function adoptWrites(
  invocation: AdoptInvocation,
  scope: ObjectScope,
  found: Lease,
  place: KubeObject,
): Promise<number> {
  const { streams } = invocation;
  const lease = await makeOwner(scope.client, nameOf(found), { titles: [], overruled: [] });
  const writes = new WriteAdoption(scope, lease, (text) => streams.warn(text));
  const interruption = new Interruption();
  const amend = writes.amend.bind(writes);
  const exitCode = await runRelayed(invocation, scope, amend, interruption);
  if (interruption.signal.aborted) return exitCode;
  // No request shows a mark that was there already, and a JSON patch is not read.
  const releasing = releaseMarked(scope.client, writes.lease).catch((error: unknown) => [
    `Warning: the keep marks of what it owns are unchecked: ${messageOf(error)}`,
  ]);
  const notes = await Promise.race([
    releasing,
    scope.client.clock.sleep(Infinity, interruption.signal),
  ]);
  if (!notes) return interruption.exitCode;
  for (const line of notes) streams.note(line);
  if (exitCode !== EXIT.ok) return exitCode;
  if (!writes.isUsed)
    streams.warn(
      'the command did not use the KUBECONFIG that it was given, so nothing was adopted',
    );
  const going = [...writes.going].filter(
    (title) => !notes.some((line) => line.startsWith(`${title} `)),
  );
  await announce(invocation, scope, writes.lease, place, going);
  return exitCode;
}

async function announce(
  invocation: AdoptInvocation,
  { client, namespace }: ObjectScope,
  lease: Lease,
  place: KubeObject,
  what: string[],
): Promise<void> {
  const { streams } = invocation;
  if (what.length === 0) return;
  if (isKind(lease, 'namespace') && !isArmed(place.metadata))
    return streams.note(
      `namespace/${namespace} is kept, so what it owns stays until it is deleted.`,
    );
  if (isKind(lease, 'namespace')) what.unshift(`namespace/${namespace}`);
  // A --rm takes itself off the Lease before it deletes a Namespace, so one may be on its way.
  if (isKind(lease, 'namespace') && !hasListedClient(lease)) await giveTime(client, lease);
  const overruled = overruledConsent(place, 'what is adopted');
  if (overruled) streams.warn(overruled);
  await announceDeletion(invocation, client, { namespace, lease, what });
  noteRemover(invocation, lease);
}

function checkArmed({ metadata }: KubeObject, lease?: Lease): void {
  const { name, uid, deletionTimestamp } = metadata;
  if (deletionTimestamp) throw new LeaseError('LOST', `namespace ${name} is being deleted`);
  // One that was kept still adopts, so that its objects go if it is ever deleted.
  if (wasArmed(metadata) && (!lease || namespaceUidOf(lease) === uid)) return;
  throw new Refusal(
    `namespace ${name} has no heartbeat, so it cannot adopt: "kubectl lease create namespace/${name}${wasArmed(metadata) ? '' : ' --existing'}" gives it one`,
  );
}

function checkUsage({ args, flags, command }: AdoptInvocation): void {
  if (command.length > 0) {
    if (args.length > 1) throw new InputError('give either objects or CMD, and not both');
    const names = Object.keys(FLAGS) as (keyof typeof FLAGS)[];
    const given = names.find((name) => [flags[name]].flat().some(Boolean));
    if (given) throw new InputError(`--${given} cannot be used with CMD`);
  }
  if (flags.local && args.length > 1) throw new InputError('--local needs -f or -k');
  if (flags.local && flags['dry-run']) {
    throw new InputError(
      '--local cannot be a dry run: what it prints is only safe once the Lease is labelled',
    );
  }
}

async function runAdopt(invocation: AdoptInvocation): Promise<number> {
  const { args, command, env } = invocation;
  const whole = parseNamespace(args[0]);
  const target =
    whole === undefined ? parseTarget(args[0]) : { name: NAMESPACE_LEASE, forPod: false };
  if (target.forPod)
    throw new InputError("a pod's Lease cannot own objects: give a NAME without pod/");
  checkUsage(invocation);
  namedServer(env);
  const source = command.length > 0 ? undefined : await readSource(invocation);

  const { client, namespace: usual } = openCluster(invocation);
  const namespace = whole ?? usual;
  const isForNamespace = whole !== undefined;
  const scope = objectScope({ client, namespace });
  const finding = source && findCandidates(scope, source);
  // What is wrong with the Lease is told first.
  finding?.catch(() => undefined);
  const owner = readOwner(client, { namespace, name: target.name, isForNamespace });
  const [found, place] = await Promise.allSettled([owner, readNamespace(client, namespace)]);
  if (isForNamespace && place.status === 'fulfilled')
    checkArmed(place.value, found.status === 'fulfilled' ? found.value : undefined);
  if (found.status === 'rejected') throw found.reason;
  checkNotReplaced(found.value, env);
  if (place.status === 'rejected') throw place.reason;
  return whileRenewing(client, found.value, () =>
    finding
      ? adoptAll(invocation, scope, finding, found.value, place.value)
      : adoptWrites(invocation, scope, found.value, place.value),
  );
}

export const adopt = defineCommand({
  name: 'adopt',
  usage: 'NAME|namespace/NAME KIND/NAME...|KIND -l SELECTOR|-f FILE|-k DIR|-- CMD...',
  summary: 'Have objects deleted when a heartbeat stops',
  details: `It renews the live Lease NAME and makes it the owner of the objects, so that Kubernetes deletes them with it: when it expires, or when "heartbeat --rm" ends. It checks every object before it changes any, and refuses one that is cluster-scoped, is in another namespace or has an owner that stays. It passes over what Helm, Argo CD, Flux or a like tool was told never to delete, and with --local what was there before. An object that several heartbeats adopt goes with the last. namespace/NAME makes a Namespace that has a heartbeat the owner of cluster-scoped objects, but never of a CRD, a PersistentVolume, a Node or a Namespace. With CMD it adopts each object as CMD makes it, passes over with a warning what cannot be adopted or was there before, and exits as CMD does. For that it gives CMD a KUBECONFIG that leads through this process, with the Lease's namespace as the default. CMD must use that one, and cannot exec, attach or port-forward. It exits 76 if the Lease is missing, expired or replaced. Apply what --local prints at once, to the same cluster: an object whose owner is not there is deleted. The manifests may take ${MANIFEST_LIMIT} in all.`,
  examples: [
    ['Tie two objects to the heartbeat pr-42', 'kubectl lease adopt pr-42 deploy/web svc/web'],
    [
      'Create objects that are tied from the start',
      'kubectl lease adopt pr-42 -f env.yaml --local -o yaml | kubectl apply -f -',
    ],
    ['Tie what has a label', 'kubectl lease adopt pr-42 deploy,svc -l app=web'],
    [
      "Have a chart's ClusterRoles go with its Namespace",
      'kubectl lease adopt namespace/pr-42 -- helm upgrade --install web ./chart',
    ],
  ],
  flags: FLAGS,
  arity: [1, Infinity],
  completes: ['leases'],
  completesRest: ['pods', 'objects'],
  runs: 'optionally',
  run: runAdopt,
});
