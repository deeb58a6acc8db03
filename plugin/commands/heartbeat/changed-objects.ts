import { inParallel } from '../../../shared/kube/parallel.js';
import {
  resourceOf,
  titleOf,
  type Dependent,
  type ObjectScope,
} from '../../../shared/subjects/objects/dependents.js';
import { dryRunSuffix, formatManifests, shown, type Printing } from '../../output/objects.js';

export interface ObjectChange {
  readonly object: Dependent;
  /** Such as `adopted`. */
  readonly outcome: string;
}

/**
 * Prints a line for each object as it is changed, in order, or else all of them at the end. `change`
 * gives undefined for one that it has passed over.
 */
export async function changeEach<T>(
  { flags, streams }: Printing,
  scope: ObjectScope,
  items: readonly T[],
  change: (item: T) => Promise<ObjectChange | undefined>,
): Promise<void> {
  const { output } = flags;
  const { clock } = scope.client;
  const isWhole = output === 'json' || output === 'yaml';
  const dryRun = dryRunSuffix(flags['dry-run']);
  let printed: Promise<unknown> = Promise.resolve();
  const print = (done: ObjectChange | undefined): void => {
    if (done && !isWhole)
      streams.line(titleOf(done.object) + (output ? '' : ` ${done.outcome}${dryRun}`));
  };
  const changes = await inParallel(clock, items, (item) => {
    const changing = change(item);
    printed = printed.then(() => changing.then(print, () => undefined));
    return changing;
  }).finally(() => printed);
  if (!isWhole) return;
  const objects = changes.flatMap((done) => done?.object ?? []);
  const wholes = await inParallel(clock, objects, async ({ type, metadata }) => {
    const whole = await resourceOf(scope, { ...type, metadataOnly: false }).get(metadata.name);
    return shown({ ...whole, metadata });
  });
  streams.write(formatManifests(output, wholes));
}
