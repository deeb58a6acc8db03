// kubectl and the built plugin, pointed at the test's namespace.

import { statSync } from 'node:fs';
import { join } from 'node:path';
import { projectPath } from '../../scripts/control-plane/project.js';
import { findHelm } from '../../scripts/control-plane/tools.js';
import { start, type ProcessOptions } from './process.js';
import { sandbox } from './sandbox.js';

export const PLUGIN = projectPath('dist/kubectl-lease.cjs');
export const EXECUTABLE = projectPath('dist/bin/kubectl-lease');

const builtMs = (path: string) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? -1;
/** The executable starts with a third less CPU. Scripts and recipes still find the bundle on PATH. */
const [PROGRAM, ...FIRST_ARGS] =
  builtMs(EXECUTABLE) > builtMs(PLUGIN) ? [EXECUTABLE] : [process.execPath, PLUGIN];

/** A string is split at spaces. */
export type Args = string | readonly string[];

export interface CommandOptions extends ProcessOptions {
  /** Added to the test's environment. `undefined` removes a variable. */
  env?: NodeJS.ProcessEnv;
  kubeconfig?: string;
}

export function words(args: Args) {
  return typeof args === 'string' ? args.split(' ').filter(Boolean) : args;
}

/** KUBECONFIG names the test's namespace, and PATH has kubectl and the plugin. */
export function environment({ env, kubeconfig }: CommandOptions = {}) {
  const { cluster, kubeconfig: usual } = sandbox();
  return { ...cluster.environment(kubeconfig ?? usual), ...env };
}

export function startCommand(program: string, args: Args, options?: CommandOptions) {
  return start(program, words(args), { ...options, env: environment(options) });
}

export function startKubectl(args: Args, options?: CommandOptions) {
  return startCommand(join(sandbox().cluster.tools, 'kubectl'), args, options);
}

export function startLease(args: Args, options?: CommandOptions) {
  return startCommand(PROGRAM, [...FIRST_ARGS, ...words(args)], options);
}

export const kubectl = (args: Args, options?: CommandOptions) => startKubectl(args, options).exited;
export const lease = (args: Args, options?: CommandOptions) => startLease(args, options).exited;

export async function helm(args: Args, options?: CommandOptions) {
  return startCommand((await findHelm()).helm, args, options).exited;
}
