// The first half of `adopt`: every candidate is checked before any is changed.

import { UnknownKind } from '../../../shared/kube/discovery.js';
import { ConfigError, hasStatus, NetworkError } from '../../../shared/kube/errors.js';
import { withMetadata, type Metadata } from '../../../shared/kube/objects.js';
import { inParallel } from '../../../shared/kube/parallel.js';
import { unlessForbidden } from '../../../shared/kube/retry.js';
import { Refusal } from '../../../shared/store/errors.js';
import {
  resourceOf,
  titleOf,
  type Dependent,
  type ObjectScope,
} from '../../../shared/subjects/objects/dependents.js';
import {
  checkPlace,
  type Adoption,
  type Verdict,
} from '../../../shared/subjects/owner/adoption.js';
import {
  isHeartbeatType,
  isNamespaceType,
} from '../../../shared/subjects/owner/rules/ownership.js';
import { InputError } from '../../../shared/text/input-error.js';
import type { Candidate } from './candidates.js';

export interface Checked {
  /** As the cluster has it, or with `local` as its manifest does. */
  readonly object: Dependent;
  readonly verdict: Verdict;
}

/** What `--partial` passes over. A fault of the API, or a missing right, still stops everything. */
export function isUnadoptable(error: unknown): boolean {
  const isMissing = hasStatus(error, 404) && error.kind !== undefined;
  return isMissing || [Refusal, NeedsName, UnknownKind].some((kind) => error instanceof kind);
}

class NeedsName extends InputError {}

interface Read {
  readonly candidate: Candidate;
  readonly named: Dependent;
  /** Undefined if it is not there yet, or need not be read. */
  readonly live: Dependent | undefined;
}

async function read(
  scope: ObjectScope,
  adoption: Adoption,
  candidate: Candidate,
  local: boolean,
): Promise<Read> {
  const named = await candidate.named;
  const { type, metadata } = named;
  const isForNamespace = isNamespaceType(adoption.owner);
  checkPlace(scope, named, isForNamespace);
  if (typeof candidate.live === 'object') return { candidate, named, live: candidate.live };
  const resource = resourceOf(scope, type);
  if (!local) {
    if (!metadata.name)
      throw new NeedsName(`${titleOf(named)} has only a generateName: use --local`);
    return {
      candidate,
      named,
      live: { type, metadata: (await resource.get(metadata.name)).metadata },
    };
  }
  // `kubectl apply` would add the owner to an object that exists.
  const mayExist = metadata.name && !candidate.live && !(isForNamespace && type.namespaced);
  const found = mayExist ? await resource.find(metadata.name).catch(unlessForbidden) : undefined;
  return { candidate, named, live: found && { type, metadata: found.metadata } };
}

async function check(
  adoption: Adoption,
  { candidate, named, live }: Read,
  local: boolean,
): Promise<Checked> {
  const declared = candidate.manifest?.metadata;
  const { object, verdict } = local
    ? await checkManifest(adoption, named, live, declared)
    : { object: live ?? named, verdict: await adoption.check(live ?? named, declared) };
  if (live && verdict.goes) adoption.expect(live);
  return { object, verdict };
}

/** A manifest gets the owner only if the object that it would be applied to may have it too. */
async function checkManifest(
  adoption: Adoption,
  named: Dependent,
  live: Dependent | undefined,
  declared: Metadata | undefined,
): Promise<Checked> {
  const own = await adoption.judge(named);
  if (!live || own.kind === 'dependent') return { object: named, verdict: own };
  const verdict = await adoption.judge(live, declared);
  const heartbeats = live.metadata.ownerReferences?.filter(isHeartbeatType) ?? [];
  if (verdict.kind === 'release') return { object: live, verdict };
  if (
    verdict.kind === 'adopt' &&
    heartbeats.length === 0 &&
    !adoption.existing &&
    !adoption.force
  ) {
    const warning = `${titleOf(live)} was there before, so it is not adopted, and stays: --existing adopts it`;
    return { object: named, verdict: { kind: 'marked', goes: false, warning } };
  }
  // `kubectl apply` would drop the owner that another heartbeat's apply has set.
  const owners = [...(named.metadata.ownerReferences ?? []), ...heartbeats];
  const ownerReferences = [...new Map(owners.map((owner) => [owner.uid, owner])).values()];
  return { object: withMetadata(named, { ownerReferences }), verdict };
}

/** An outcome for each candidate, in order. With `local` the objects need not exist. */
export async function checkAll(
  scope: ObjectScope,
  adoption: Adoption,
  candidates: readonly Candidate[],
  local: boolean,
): Promise<PromiseSettledResult<Checked>[]> {
  const outcomes: PromiseSettledResult<Checked>[] = [];
  const later: [Read, number][] = [];
  const settle = async (index: number, work: Promise<Checked | undefined>): Promise<void> => {
    try {
      const value = await work;
      if (value) outcomes[index] = { status: 'fulfilled', value };
    } catch (reason) {
      // The rest would each wait as long for the same answer.
      if (reason instanceof NetworkError || reason instanceof ConfigError) throw reason;
      outcomes[index] = { status: 'rejected', reason };
    }
  };
  const begin = async (candidate: Candidate, index: number): Promise<Checked | undefined> => {
    const found = await read(scope, adoption, candidate, local);
    if (!adoption.hasOtherOwners(found.live ?? found.named)) return check(adoption, found, local);
    return void later.push([found, index]);
  };
  const { clock } = scope.client;
  await inParallel(clock, candidates, (candidate, index) => settle(index, begin(candidate, index)));
  await inParallel(clock, later, ([found, index]) => settle(index, check(adoption, found, local)));
  return outcomes;
}
