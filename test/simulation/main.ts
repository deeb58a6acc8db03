// `npm run simulate`: see "Simulation" in docs/testing.md.

import yargs from 'yargs';
import { simulate } from './bundle.js';
import { PLANTED_BUGS } from './planted-bugs.js';
import { keepSeed, searchFor } from './search.js';

const count = (describe: string) => ({ type: 'number', requiresArg: true, describe }) as const;

const flags = yargs(process.argv.slice(2))
  .scriptName('npm run simulate --')
  .options({
    seed: count('The first seed (default 1). Each run takes the next'),
    runs: count('How many runs (default 1000, 5000 with --planted, or as many as --faults takes)'),
    faults: count('Stop once this many faults have hit'),
    lines: { ...count("How much of a failure's history to show"), default: 40 },
    workload: { type: 'string', describe: 'Draw only this workload' },
    'keep-going': { type: 'boolean', describe: 'List the seeds that break each promise' },
    planted: {
      type: 'string',
      describe: 'Find each planted bug, or those whose name has this text',
    },
  })
  .check((given) => {
    for (const name of ['seed', 'runs', 'faults', 'lines']) {
      const value = given[name] ?? 1;
      if (!Number.isInteger(value) || value < 1 || value >= 2 ** 31)
        throw new Error(`--${name} must be a whole number from 1 to ${2 ** 31 - 1}`);
    }
    if (PLANTED_BUGS.some(({ name }) => name.includes(given.planted ?? ''))) return true;
    throw new Error('no planted bug has that name');
  })
  .version(false)
  .strict()
  .parseSync();

const {
  seed = 1,
  faults = Infinity,
  runs = flags.faults ? Infinity : flags.planted === undefined ? 1000 : 5000,
  lines,
  planted,
} = flags;
const { workload, keepGoing } = flags;
const plan = { seed, runs, faults, lines, workload, keepGoing };

if (planted === undefined) {
  // Ctrl-C reaches the simulation too, which then sums up what it has done.
  process.once('SIGINT', () => undefined);
  const { code, stdout, stderr } = await simulate(plan);
  process.stdout.write(stdout);
  process.stderr.write(stderr);
  process.exitCode = code === 0 ? 0 : 1;
} else {
  for (const bug of PLANTED_BUGS.filter(({ name }) => name.includes(planted))) {
    const { found, seed, report } = await searchFor(bug, plan);
    console.log(`${bug.name}: ${found ?? 'NOT FOUND'}`);
    if (planted || !found) process.stdout.write(report);
    if (found) keepSeed(bug, seed);
    else process.exitCode = 1;
  }
}
