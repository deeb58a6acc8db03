import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { environment, type CommandOptions } from '../../support/index.js';

export type Line = readonly string[];

export function median(values: readonly number[]) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

function timeOnce([program, ...args]: Line, env: NodeJS.ProcessEnv) {
  const startMs = performance.now();
  const { status, stderr } = spawnSync(program, args, { env, stdio: ['ignore', 'ignore', 'pipe'] });
  if (status !== 0) throw new Error(`${program} ${args.join(' ')} failed: ${stderr}`);
  return performance.now() - startMs;
}

/** The median time of each command. They take turns, so that noise falls on all alike. */
export function mediansMs(lines: readonly Line[], runs: number) {
  const env = environment();
  const [, ...measured] = Array.from({ length: runs + 1 }, () =>
    lines.map((line) => timeOnce(line, env)),
  );
  return lines.map((_, index) => median(measured.map((times) => times[index])));
}

/** The longest chain of requests, in the log of `-v`, in which each began after the last had ended. */
export async function requestsInARow(
  [program, ...args]: Line,
  options: CommandOptions,
  roundTripMs: number,
) {
  const child = spawn(program, args, {
    env: environment(options),
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  const exited = once(child, 'exit');
  let [count, lastEndMs] = [0, -Infinity];
  for await (const line of createInterface(child.stderr)) {
    const [endMs, tookMs] = [performance.now(), Number(/ \d{3} in (\d+) ms/.exec(line)?.[1])];
    // Half a round trip allows for the time that a line takes to get here.
    if (endMs - tookMs + roundTripMs / 2 >= lastEndMs) [count, lastEndMs] = [count + 1, endMs];
  }
  const [code] = await exited;
  if (code !== 0 || count === 0) throw new Error(`${args.join(' ')} failed, or logged nothing`);
  return count;
}

/** The kernel's high-water mark of resident memory. */
export function peakMiBOf(pid: number | undefined) {
  const status = readFileSync(`/proc/${pid}/status`, 'utf8');
  return Number(/VmHWM:\s*(\d+)/.exec(status)?.[1] ?? 0) / 1024;
}

/** As last read before the process ended. */
export async function peakMiB([program, ...args]: Line) {
  const child = spawn(program, args, { env: environment(), stdio: 'ignore' });
  let peak = 0;
  const timer = setInterval(() => (peak = Math.max(peak, peakMiBOf(child.pid))), 1);
  await once(child, 'exit');
  clearInterval(timer);
  return peak;
}

export const mean = (values: number[]) =>
  values.reduce((sum, value) => sum + value, 0) / values.length;
