import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  sleep,
  startCommand,
  succeed,
  tempDirectory,
  until,
  type CommandOptions,
} from '../../support/index.js';
import type { Line } from './timing.js';

/** Lets every waiter finish starting up and go to sleep. */
const SETTLE_MS = 1000;

export interface Locker {
  /** What comes before the command. */
  line: Line;
  /** How many wait behind the holder. */
  queued(): Promise<number>;
  options?: CommandOptions;
}

/** Queues waiters behind a holder, lets go, and gives the gaps from each command to the next. */
export async function handOverGapsMs(
  { line: [program, ...args], queued, options }: Locker,
  waiters: number,
) {
  const log = join(tempDirectory(), 'log');
  const stamp = `echo $EPOCHREALTIME >>${log}`;
  // With a socket as its stdin, bash may read ~/.bashrc, which would be timed too.
  const start = (script: string) =>
    startCommand(program, [...args, 'bash', '--norc', '-c', script], options);
  // Through a file, as not every peer gives its command a stdin.
  const holder = start(`echo up; until [ -e ${log}.go ]; do sleep 0.05; done; ${stamp}`);
  await holder.waitFor('up');
  const all = [holder];
  for (let count = 1; count <= waiters; count++) {
    all.push(start(`${stamp}; sleep 0.05; ${stamp}`));
    await until(async () => (await queued()) === count);
  }
  await sleep(SETTLE_MS);
  writeFileSync(`${log}.go`, '');
  await Promise.all(all.map(({ exited }) => succeed(exited)));
  const timesMs = readFileSync(log, 'utf8')
    .trim()
    .split('\n')
    .map((text) => Number(text.replace(',', '.')) * 1000);
  return Array.from({ length: waiters }, (_, index) => timesMs[2 * index + 1] - timesMs[2 * index]);
}
