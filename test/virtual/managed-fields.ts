// Who wrote each field of a spec, and when. Of the metadata, the model notes only that it was
// written, and who added the owners.

const isSame = (a, b) => a === b || JSON.stringify(a) === JSON.stringify(b);
const WRITABLE = ['labels', 'annotations', 'ownerReferences'];

/** Undefined if the write changes nothing. */
export function managedFieldsAfter(before, after, manager: string, time: string) {
  const [was, is] = [before?.spec ?? {}, after.spec ?? {}];
  const changed = Object.keys({ ...was, ...is }).filter((key) => !isSame(was[key], is[key]));
  const written = changed.filter((key) => key in is);
  if (before && changed.length === 0) {
    if (WRITABLE.every((key) => isSame(before.metadata[key], after.metadata[key]))) return;
  }
  const entries = before?.metadata.managedFields ?? [];
  const owners = after.metadata.ownerReferences;
  const ownersChanged = !isSame(before?.metadata.ownerReferences, owners);
  const withSpec = (entry, keys: string[]) => {
    const spec = { ...entry?.fieldsV1['f:spec'] };
    for (const key of changed) if (!keys.includes(key)) delete spec[`f:${key}`];
    for (const key of keys) spec[`f:${key}`] = {};
    const unowned = ownersChanged && entry?.fieldsV1['f:metadata'] && { 'f:metadata': {} };
    return {
      ...entry?.fieldsV1,
      ...unowned,
      'f:spec': Object.keys(spec).length > 0 ? spec : undefined,
    };
  };
  const others = entries
    .filter((entry) => entry.manager !== manager)
    .map((entry) => ({ ...entry, fieldsV1: withSpec(entry, []) }))
    .filter(({ fieldsV1 }) => fieldsV1['f:spec'] ?? fieldsV1['f:metadata']);
  const own = entries.find((entry) => entry.manager === manager);
  const fieldsV1 = withSpec(own, written);
  if (written.length === 0 || (!before && after.metadata.labels)) fieldsV1['f:metadata'] ??= {};
  if (ownersChanged && owners) fieldsV1['f:metadata'] = { 'f:ownerReferences': {} };
  return [...others, { manager, time, fieldsV1 }];
}
