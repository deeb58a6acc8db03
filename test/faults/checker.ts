// Judges the history of one lock. A section lasts from its first line to its last.

export interface Section {
  id: string;
  slot: number;
  token: bigint;
  first: number;
  last: number;
}

function sectionsIn(history: string) {
  const sections = new Map<string, Section>();
  for (const [index, line] of history.split('\n').filter(Boolean).entries()) {
    const [id, slot, token] = line.split(' ');
    if (!/^\S+ \d+ \d+$/.test(line)) throw new Error(`line ${index + 1} is malformed: ${line}`);
    const first = sections.get(id)?.first ?? index;
    sections.set(id, { id, slot: Number(slot), token: BigInt(token), first, last: index });
  }
  return [...sections.values()];
}

export function check(history: string, slots: number) {
  const overlaps: string[] = [];
  const disorders: string[] = [];
  const sections = sectionsIn(history);
  for (const [index, section] of sections.entries()) {
    const earlier = sections.slice(0, index);
    const running = earlier.filter(({ last }) => last > section.first);
    if (running.length >= slots || running.some(({ slot }) => slot === section.slot)) {
      overlaps.push(`${section.id} began beside ${running.map(({ id }) => id).join(', ')}`);
    }
    // Holders of different slots may start in any order, but a slot's tokens only grow.
    const before = earlier.findLast(({ slot }) => slot === section.slot);
    if (before && before.token >= section.token) {
      disorders.push(
        `${section.id} has token ${section.token}, after ${before.id} had ${before.token}`,
      );
    }
  }
  return { acquisitions: sections.length, overlaps, disorders };
}
