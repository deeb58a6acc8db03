import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { environment } from '../../support/index.js';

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

/** The kernel's high-water mark of resident memory, as last read before the process ended. */
export async function peakMiB([program, ...args]: Line) {
  const child = spawn(program, args, { env: environment(), stdio: 'ignore' });
  let peakKiB = 0;
  const timer = setInterval(() => {
    const status = readFileSync(`/proc/${child.pid}/status`, 'utf8');
    peakKiB = Math.max(peakKiB, Number(/VmHWM:\s*(\d+)/.exec(status)?.[1] ?? 0));
  }, 1);
  await once(child, 'exit');
  clearInterval(timer);
  return peakKiB / 1024;
}
