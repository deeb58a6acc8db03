// Which Node goes into the single executable, and whether it can.

import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';

export const NODE_VARIABLE = 'KUBECTL_LEASE_EMBED_NODE';

export interface NodeBuild {
  /** The program itself, behind any link or version manager's shim. */
  readonly path: string;
  readonly version: string;
  readonly platform: string;
  readonly arch: string;
  readonly shared: boolean;
  readonly singleExecutables: boolean;
}

const DESCRIBE = `JSON.stringify({
  path: process.execPath,
  version: process.versions.node,
  platform: process.platform,
  arch: process.arch,
  shared: process.config.variables.node_shared === true,
  singleExecutables: process.config.variables.single_executable_application === true,
})`;

/** The Node that `program` names, or else the variable, or else the one that is running. */
export function chosenNode(program = process.env[NODE_VARIABLE] || process.execPath): NodeBuild {
  const env = { ...process.env, NODE_OPTIONS: '' };
  const { stdout, error } = spawnSync(program, ['-p', DESCRIBE], { encoding: 'utf8', env });
  try {
    return JSON.parse(error ? '' : stdout) as NodeBuild;
  } catch (cause) {
    throw new Error(`${program} is not a Node that runs on this machine`, {
      cause,
    });
  }
}

/** Undefined if it can be embedded. */
export function whyNotEmbeddable(node: NodeBuild): string | undefined {
  const because = (reason: string): string => `${node.path} cannot be embedded, because ${reason}`;
  if (node.platform === 'darwin' && node.arch === 'x64') {
    return because('Node does not support single executables on Intel Macs');
  }
  if (node.shared) return because('it only loads the shared library libnode');
  if (!node.singleExecutables) return because('it was built without single executables');
  return undefined;
}

/** The file with Node's licence, which must travel with a released executable. */
export function licenceOf(node: NodeBuild): string | undefined {
  const places = ['LICENSE', 'share/doc/nodejs/LICENSE', 'share/doc/nodejs/copyright'];
  return places.map((place) => join(node.path, '../..', place)).find((path) => existsSync(path));
}
