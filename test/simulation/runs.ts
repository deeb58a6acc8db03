// The entry point of the bundle. Importing it changes this process for good.

import { seconds } from './faults.js';
import { churn, failingRoute } from './workloads/heartbeats.js';
import { contendForLock } from './workloads/locks.js';
import { ALL, World, type Tally } from './world.js';

export interface Plan {
  seed: number;
  runs: number;
  /** Stop sooner, once this many faults have hit. */
  faults: number;
  /** How many lines of a failure's trace to show. */
  lines: number;
}

const sum = (tally: Tally) => Object.values(tally).reduce((total, count) => total + count, 0);
const figure = (count: number) => count.toLocaleString('en-US');
const listed = (tally: Tally) =>
  Object.keys(tally)
    .sort()
    .map((key) => `${key} ${figure(tally[key])}`)
    .join(', ');

const WORKLOADS = [...Array(5).fill(contendForLock), churn, churn, churn, failingRoute];

let world: World;
let isInterrupted = false;

async function runOnce(seed: number, tally, trace?) {
  world = new World(seed, tally, trace);
  await world.pick(WORKLOADS)(world);
  return world;
}

/** Tracing is slow, so a failure is run again with it. */
async function explain(seed: number, lines: number) {
  const { violation, trace } = await runOnce(seed, { faults: {}, events: {} }, []);
  if (!violation)
    throw new Error(`seed ${seed} failed, and then passed: the run is not repeatable`);
  const story = trace!.filter(({ subject }) => subject === ALL || subject === violation.subject);
  console.log(`Seed ${seed} broke the promise "${violation.promise}". Its history ends:`);
  for (const { atMs, text } of story.slice(-lines))
    console.log(`${seconds(atMs).padStart(9)}  ${text}`);
  console.log(`To see more: npm run simulate -- --seed ${seed} --runs 1 --lines 1000`);
}

async function simulate({ seed, runs, faults, lines }: Plan) {
  const tally = { faults: {}, events: {} };
  let [done, digest, virtualMs] = [0, 0, 0];
  for (; !isInterrupted && done < runs && sum(tally.faults) < faults; done++) {
    const outcome = await runOnce(seed + done, tally);
    if (outcome.violation) return explain(seed + done, lines).then(() => 1);
    digest = Math.imul(digest, 0x01000193) ^ outcome.digest;
    virtualMs += outcome.nowMs;
  }
  const hours = (virtualMs / 3_600_000).toFixed(1);
  console.log(`Seeds ${seed} to ${seed + done - 1} broke no promise in ${hours} simulated hours.`);
  console.log(`Faults: ${figure(sum(tally.faults))} (${listed(tally.faults)})`);
  console.log(`Work: ${listed(tally.events)}`);
  console.log(`Digest: ${(digest >>> 0).toString(16).padStart(8, '0')}`);
  return 0;
}

const plan: Plan = JSON.parse(process.argv[2], (_, value) => value ?? Infinity);
// Each fault makes an error, and stack traces would take most of the time.
Error.stackTraceLimit = plan.runs === 1 ? 10 : 0;
process.on('SIGINT', () => (isInterrupted = true));
process.on('unhandledRejection', (error: Error) =>
  world.fail('no program crashes', ALL, error?.stack ?? String(error)),
);
// A long trace may still be on its way into the pipe.
const exit = (code: number) => process.stdout.write('', () => process.exit(code));
void simulate(plan).then(exit, (error) => {
  console.error(error);
  process.exit(2);
});
