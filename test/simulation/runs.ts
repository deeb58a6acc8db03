// The entry point of the bundle. Importing it changes this process for good.

import { seconds } from './faults.js';
import { blackout, churn, failingRoute } from './workloads/heartbeats.js';
import { contendForLock } from './workloads/locks.js';
import { namespacePrograms } from './workloads/namespaces.js';
import { stalledFront, starvedClients } from './workloads/overload.js';
import { everydayUse, meddlingTenant } from './workloads/tenancy.js';
import { drawnPrograms } from './workloads/programs.js';
import { ALL, World, type Tally } from './world.js';

export interface Plan {
  seed: number;
  runs: number;
  /** Stop sooner, once this many faults have hit. */
  faults: number;
  /** How many lines of a failure's trace to show. */
  lines: number;
  /** Draw only the workload of this name. */
  workload?: string;
  /** Go on after a broken promise, and list the seeds that broke each. */
  keepGoing?: boolean;
  /** Check only this promise. */
  promise?: string;
}

const sum = (tally: Tally) => Object.values(tally).reduce((total, count) => total + count, 0);
const figure = (count: number) => count.toLocaleString('en-US');
const listed = (tally: Tally) =>
  Object.keys(tally)
    .sort()
    .map((key) => `${key} ${figure(tally[key])}`)
    .join(', ');

/** Each with its share of the runs. */
const WORKLOADS = {
  programs: [drawnPrograms, 10],
  locks: [contendForLock, 5],
  churn: [churn, 3],
  route: [failingRoute, 1],
  blackout: [blackout, 1],
  stall: [stalledFront, 1],
  starved: [starvedClients, 1],
  namespaces: [namespacePrograms, 3],
  everyday: [everydayUse, 1],
  meddling: [meddlingTenant, 1],
} as const;
const DRAWS = Object.values(WORKLOADS).flatMap(([run, share]) => Array(share).fill(run));

let world: World;
let isInterrupted = false;

async function runOnce(seed: number, tally, trace?) {
  world = new World(seed, tally, trace);
  const drawn = world.pick(DRAWS);
  await (plan.workload ? WORKLOADS[plan.workload][0] : drawn)(world);
  return world;
}

/** Tracing is slow, so a failure is run again with it. */
async function explain(seed: number, lines: number) {
  const { violation, trace } = await runOnce(seed, { faults: {}, events: {} }, []);
  if (!violation)
    throw new Error(`seed ${seed} failed, and then passed: the run is not repeatable`);
  const story = trace!.filter(
    ({ subject, about }) =>
      (subject.includes(violation.subject) || violation.subject.includes(subject)) &&
      (!about || about.hasWritten || violation.detail.includes(about.name)),
  );
  console.log(`Seed ${seed} broke the promise "${violation.promise}". Its history ends:`);
  for (const { atMs, text } of story.slice(-lines))
    console.log(`${seconds(atMs).padStart(9)}  ${text}`);
  const only = plan.workload ? ` --workload ${plan.workload}` : '';
  console.log(`To see more: npm run simulate --${only} --seed ${seed} --runs 1 --lines 1000`);
}

async function simulate({ seed, runs, faults, lines, keepGoing }: Plan) {
  if (plan.workload && !(plan.workload in WORKLOADS)) {
    console.error(`--workload must be one of ${Object.keys(WORKLOADS).join(', ')}`);
    return 2;
  }
  const broken = new Map<string, number>();
  const tally = { faults: {}, events: {} };
  let [done, digest, virtualMs] = [0, 0, 0];
  for (; !isInterrupted && done < runs && sum(tally.faults) < faults; done++) {
    const outcome = await runOnce(seed + done, tally);
    const { violation } = outcome;
    if (violation && !keepGoing) return explain(seed + done, lines).then(() => 1);
    if (violation) {
      const detail = violation.detail.replace(/-?[\d.]*\d|red|green|blue/g, '').slice(0, 120);
      const kind = `"${violation.promise}": ${detail}`;
      broken.set(kind, (broken.get(kind) ?? 0) + 1);
      if (broken.get(kind)! <= 3) console.log(`Seed ${seed + done} broke ${kind}`);
    }
    digest = Math.imul(digest, 0x01000193) ^ outcome.digest;
    virtualMs += outcome.nowMs;
  }
  const hours = (virtualMs / 3_600_000).toFixed(1);
  for (const [kind, count] of [...broken].sort()) console.log(`${count} broke ${kind}`);
  const verdict = broken.size > 0 ? 'broke the promises above' : 'broke no promise';
  console.log(`Seeds ${seed} to ${seed + done - 1} ${verdict} in ${hours} simulated hours.`);
  console.log(`Faults: ${figure(sum(tally.faults))} (${listed(tally.faults)})`);
  console.log(`Work: ${listed(tally.events)}`);
  console.log(`Digest: ${(digest >>> 0).toString(16).padStart(8, '0')}`);
  return broken.size > 0 ? 1 : 0;
}

const plan: Plan = JSON.parse(process.argv[2], (_, value) => value ?? Infinity);
World.onlyPromise = plan.promise;
// Each fault makes an error, and stack traces would take most of the time.
Error.stackTraceLimit = plan.runs === 1 ? 10 : 0;
process.on('SIGINT', () => (isInterrupted = true));
process.on('unhandledRejection', (error: Error) =>
  world.fail('no program crashes', ALL, error?.stack ?? String(error)),
);
process.on('uncaughtExceptionMonitor', () =>
  console.error(`The simulation crashed at seed ${world.seed}.`),
);
// A long trace may still be on its way into the pipe.
const exit = (code: number) => process.stdout.write('', () => process.exit(code));
void simulate(plan).then(exit, (error) => {
  console.error(error);
  process.exit(2);
});
