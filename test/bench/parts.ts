/** Runs the parts that the command line names, or else all of them. */
export async function runParts(parts: Record<string, () => Promise<void>>) {
  const asked = process.argv.slice(2);
  const unknown = asked.find((name) => !Object.hasOwn(parts, name));
  if (unknown)
    throw new Error(`there is no part "${unknown}": try ${Object.keys(parts).join(', ')}`);
  for (const name of asked.length > 0 ? asked : Object.keys(parts)) await parts[name]();
}
