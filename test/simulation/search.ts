// The search for a planted bug. The seed that last found each is kept, and is tried first.

import { readFileSync, writeFileSync } from 'node:fs';
import { projectPath } from '../../scripts/control-plane/project.js';
import { simulate } from './bundle.js';
import { PLANTED_BUGS, type PlantedBug } from './planted-bugs.js';
import type { Plan } from './runs.js';

const SEEDS_FILE = projectPath('test/simulation/planted-seeds.json');
const lastSeeds = () => JSON.parse(readFileSync(SEEDS_FILE, 'utf8'));

/** `found` is the first line of the report, if a seed fails with the bug and passes without it. */
async function search(bug: PlantedBug, plan: Partial<Plan>) {
  const { stdout, stderr } = await simulate(plan, bug);
  const match = /^Seed (\d+) broke the promise "(?!no program crashes).*"/.exec(stdout);
  if (!match) return { report: stdout + stderr };
  const [found, seed] = [match[0], Number(match[1])];
  const unplanted = await simulate({ seed, runs: 1, workload: plan.workload ?? bug.workload });
  if (unplanted.code === 0) return { found, seed, report: stdout + stderr };
  return { report: `That seed fails without the bug:\n${unplanted.stdout}${unplanted.stderr}` };
}

/** A change to the source can make the kept seed miss. That costs only the time of the search. */
export async function searchFor(bug: PlantedBug, plan: Partial<Plan>) {
  const seed = lastSeeds()[bug.name];
  const again = seed && (await search(bug, { ...plan, seed, runs: 1 }));
  return again?.found ? again : search(bug, plan);
}

export function keepSeed(bug: PlantedBug, seed: number) {
  const seeds = { ...lastSeeds(), [bug.name]: seed };
  const names = PLANTED_BUGS.map(({ name }) => name);
  writeFileSync(SEEDS_FILE, `${JSON.stringify(seeds, names, 2)}\n`);
}
