import {
  inBatches,
  resourceOf,
  titleOf,
  type Dependent,
  type ObjectScope,
} from '../../../shared/heartbeat/dependents.js';
import { formatManifests, shown, type Printing } from '../../output/objects.js';

/** Prints a line for each object as it is changed, or else all of them at the end. */
export async function changeEach(
  { flags, streams }: Printing,
  scope: ObjectScope,
  objects: readonly Dependent[],
  outcome: string,
  change: (object: Dependent) => Promise<Dependent>,
): Promise<void> {
  const { output } = flags;
  const suffix = output ? '' : ` ${outcome}${flags['dry-run'] ? ' (server dry run)' : ''}`;
  const isWhole = output === 'json' || output === 'yaml';
  const changed = await inBatches(objects, async (object) => {
    const { type, metadata } = await change(object);
    if (!isWhole) return void streams.line(titleOf(object) + suffix);
    const whole = await resourceOf(scope, { ...type, metadataOnly: false }).get(metadata.name);
    return shown({ ...whole, metadata });
  });
  if (isWhole)
    streams.write(
      formatManifests(
        output,
        changed.filter((one) => one !== undefined),
      ),
    );
}
