// What `adopt` is asked to adopt: by name, by selector, or from manifests.

import { anyText, repeated, toggle, type Values } from '../../../shared/flags/flag.js';
import type { KubeObject, Metadata } from '../../../shared/kube/objects.js';
import { inParallel } from '../../../shared/kube/parallel.js';
import { unlessForbidden } from '../../../shared/kube/retry.js';
import {
  resourceOf,
  type Dependent,
  type ObjectScope,
} from '../../../shared/subjects/objects/dependents.js';
import { InputError, quote } from '../../../shared/text/input-error.js';
import type { Invocation } from '../../cli/command.js';
import { selector } from '../../cli/common-flags.js';
import { parseReference, type Reference } from '../../cli/target.js';
import { readKustomization, readManifests } from './manifests.js';

/** A page of a list is worth its cost if it may save this many reads. */
const READS_PER_PAGE = 50;

export const SOURCE_FLAGS = {
  filename: {
    ...repeated('A manifest, a folder of them, or - for stdin; may be repeated', (paths) => paths),
    short: 'f',
  },
  recursive: toggle('With -f, read the folders inside a folder too', 'R'),
  kustomize: anyText('A folder with a kustomization, which kubectl builds', 'k'),
  selector: { ...selector, describe: 'With KIND: those that match this label selector' },
};

export type Source =
  | { readonly references: readonly Reference[] }
  | { readonly kinds: readonly string[]; readonly selector: string }
  | { readonly manifests: readonly KubeObject[] };

export interface Candidate {
  readonly manifest?: KubeObject;
  /** As it was named or declared. It rejects if the server has no such kind. */
  readonly named: Promise<Dependent>;
  /** As the cluster has it, if that is known. */
  live?: Dependent | 'absent' | undefined;
}

/** Checks the arguments after the first, and reads any manifests. */
export async function readSource({
  args,
  flags,
  env,
}: Invocation<Values<typeof SOURCE_FLAGS>>): Promise<Source> {
  const { filename, kustomize, recursive, selector } = flags;
  const words = args.slice(1);
  if ([words.length > 0, filename.length > 0, kustomize !== undefined].filter(Boolean).length !== 1)
    throw new InputError('give either KIND/NAME, KIND with -l, -f or -k');
  if (recursive && filename.length === 0) throw new InputError('-R needs -f');
  if (selector !== undefined) {
    const kinds = words[0]?.split(',') ?? [];
    if (words.length === 1 && kinds.every((kind) => /^[^/]+$/.test(kind)))
      return { kinds, selector };
    throw new InputError('-l needs kinds with no names, and commas between: such as deploy,svc');
  }
  const bare = words.find((word) => !word.includes('/'));
  if (bare) throw new InputError(`${quote(bare)} must be written KIND/NAME, or needs -l`);
  if (words.length > 0) return { references: words.map(parseReference) };
  const manifests = await (kustomize === undefined
    ? readManifests(filename, recursive)
    : readKustomization(kustomize, env));
  if (manifests.length === 0) throw new InputError('the manifests hold no objects');
  return { manifests };
}

async function selected(
  scope: ObjectScope,
  kinds: readonly string[],
  labelSelector: string,
): Promise<Candidate[]> {
  const types = await Promise.all(kinds.map((kind) => scope.discovery.expand(kind)));
  const lists = await inParallel(scope.client.clock, types.flat(), async (type) => {
    const { items } = await resourceOf(scope, type).list({ labelSelector });
    return items.map(({ metadata }) => ({ type, metadata }));
  });
  return lists.flat().map((live) => ({ named: Promise.resolve(live), live }));
}

/** A manifest with only a generateName has the name ''. */
function declared(scope: ObjectScope, manifest: KubeObject): Candidate {
  const { name, ownerReferences, ...rest } = manifest.metadata as Partial<Metadata>;
  const metadata = { ...rest, name: name ?? '', ownerReferences: ownerReferences ?? [] };
  const named = scope.discovery.findExactly(manifest).then((type) => ({ type, metadata }));
  return { manifest, named };
}

/** Lists a kind of which there are many candidates, in place of a read for each. */
async function readInBulk(
  scope: ObjectScope,
  group: ReadonlyMap<Candidate, Dependent>,
): Promise<void> {
  const [first] = group.values();
  let pages = Math.round(group.size / READS_PER_PAGE);
  if (!first || pages === 0) return;
  const found = new Map<string, Metadata>();
  for await (const { items } of resourceOf(scope, first.type).pages({})) {
    for (const { metadata } of items) found.set(metadata.name, metadata);
    if (--pages < 0) break;
  }
  for (const [candidate, { type, metadata: wanted }] of group) {
    const metadata = found.get(wanted.name);
    if (metadata) candidate.live = { type, metadata };
    else if (pages >= 0) candidate.live = 'absent';
  }
}

export async function findCandidates(scope: ObjectScope, source: Source): Promise<Candidate[]> {
  if ('selector' in source) return selected(scope, source.kinds, source.selector);
  const candidates: Candidate[] =
    'manifests' in source
      ? source.manifests.map((manifest) => declared(scope, manifest))
      : source.references.map(({ kind, name }) => ({
          named: scope.discovery.find(kind).then((type) => ({ type, metadata: { name } })),
        }));
  const groups = new Map<Dependent['type'], Map<Candidate, Dependent>>();
  const group = async (candidate: Candidate): Promise<void> => {
    const object = await candidate.named;
    const members = groups.get(object.type) ?? new Map<Candidate, Dependent>();
    groups.set(object.type, members.set(candidate, object));
  };
  await Promise.allSettled(candidates.map(group));
  await inParallel(scope.client.clock, [...groups.values()], (members) =>
    readInBulk(scope, members).catch(unlessForbidden),
  );
  return candidates;
}
