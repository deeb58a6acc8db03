// npm run faults -- [--seed N] [--rounds N] [--without-watchdog]

import { randomInt } from 'node:crypto';
import { parseArgs } from 'node:util';
import { cleanUp, enterSandbox, PLUGIN, startPlane } from '../support/index.js';
import { runCampaign } from './campaign.js';
import { FAULTS, scheduleFrom } from './schedule.js';
import { buildWithoutWatchdog } from './without-watchdog.js';

const { values } = parseArgs({
  options: {
    seed: { type: 'string', default: String(randomInt(1e9)) },
    rounds: { type: 'string', default: String(4 * FAULTS.length) },
    'without-watchdog': { type: 'boolean' },
  },
});
const [seed, count] = [Number(values.seed), Number(values.rounds)];
if (!Number.isInteger(seed) || !(count >= 1))
  throw new Error('--seed and --rounds take whole numbers');

console.log(`Seed ${seed}, ${count} faults.`);
const plane = await startPlane({ apiServers: 2 });
try {
  await enterSandbox({}, plane);
  let played = 0;
  const { acquisitions, overlaps, disorders, losses, surprises, deadWaiterDelaysMs } =
    await runCampaign(scheduleFrom(seed, count), {
      plane,
      plugin: values['without-watchdog'] ? await buildWithoutWatchdog() : PLUGIN,
      waiters: 9,
      slotsOfLanes: [1, 1, 3],
      onRound: ({ fault, manner, way }) =>
        console.log(
          `${++played}/${count} at ${Math.round(process.uptime())}s: ${fault}, ${manner}, ${way}`,
        ),
    });
  const problems = [...overlaps, ...disorders, ...losses, ...surprises];
  for (const problem of problems) console.log(problem);
  console.log(
    `${acquisitions} acquisitions, ${played} faults: ${overlaps.length} overlaps, ${disorders.length} tokens out of order, ${losses.length} locks lost beside a healthy server, ${surprises.length} unexplained exits.`,
  );
  console.log(
    `A dead waiter held up the queue for ${(Math.max(0, ...deadWaiterDelaysMs) / 1000).toFixed(1)}s at most.`,
  );
  process.exitCode = problems.length > 0 ? 1 : 0;
} finally {
  await cleanUp();
  await plane.stop();
}
