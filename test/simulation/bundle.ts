// The simulation is the product's own source, bundled with stand-ins for what touches the machine.

import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Plugin } from 'esbuild';
import { bundle } from '../../scripts/bundle.js';
import { scratchDirectory } from '../../scripts/control-plane/lifeline.js';
import { projectPath } from '../../scripts/control-plane/project.js';
import { lazyImports } from '../../scripts/lazy-imports.js';
import type { PlantedBug } from './planted-bugs.js';
import type { Plan } from './runs.js';

const STAND_INS = {
  'shared/kube/config/context.ts': 'connection',
  'shared/kube/http/transport.ts': 'connection',
  'plugin/process/child.ts': 'child',
  'plugin/process/process-table.ts': 'process-table',
  'plugin/process/interruption.ts': 'interruption',
};

const standIn = (name: string) => projectPath(`test/simulation/stand-ins/${name}.ts`);

/** The files that the bug changes, by path. */
export function plant(bug: PlantedBug | undefined) {
  const sources = new Map<string, string>();
  for (const [file, from, to] of bug?.edits ?? []) {
    const path = projectPath(file);
    const source = sources.get(path) ?? readFileSync(path, 'utf8');
    const edited = source.replace(from, to);
    if (edited === source) throw new Error(`cannot plant "${bug.name}": ${file} has no ${from}`);
    sources.set(path, edited);
  }
  return sources;
}

function edits(bug: PlantedBug | undefined): Plugin {
  const sources = plant(bug);
  for (const [file, name] of Object.entries(STAND_INS))
    sources.set(projectPath(file), `export * from ${JSON.stringify(standIn(name))};`);
  return {
    name: 'edits',
    setup: (build) =>
      build.onLoad({ filter: /\.ts$/ }, ({ path }) =>
        sources.has(path) ? { contents: sources.get(path), loader: 'ts' } : undefined,
      ),
  };
}

let unplanted: Promise<string> | undefined;

export async function buildSimulation(bug?: PlantedBug) {
  const { code } = await bundle('test/simulation/runs.ts', {
    inject: [standIn('abort')],
    plugins: [edits(bug), lazyImports(['string-width'])],
  });
  return code;
}

/** Runs it in a process of its own. The exit code is 1 if a promise was broken. */
export async function simulate(plan: Partial<Plan>, bug?: PlantedBug) {
  const code = await (bug ? buildSimulation(bug) : (unplanted ??= buildSimulation()));
  const scratch = scratchDirectory('simulation');
  const path = join(scratch.path, 'simulation.cjs');
  writeFileSync(path, code);
  const whole = JSON.stringify({
    seed: 1,
    runs: Infinity,
    faults: Infinity,
    lines: 40,
    promise: bug?.promise,
    ...plan,
    workload: plan.workload ?? bug?.workload,
  });
  return new Promise<{ code: unknown; stdout: string; stderr: string }>((resolve) => {
    // Nearly all that it makes is garbage at once, so a large nursery saves a fifth of the time.
    execFile(process.execPath, ['--max-semi-space-size=64', path, whole], (error, stdout, stderr) =>
      resolve({ code: error ? (error.code ?? error.signal) : 0, stdout, stderr }),
    );
  }).finally(scratch.remove);
}
