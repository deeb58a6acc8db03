// Finds the Kubernetes programs and etcd, or installs them into the user's cache.

import { accessSync, constants, mkdirSync, renameSync, statSync, symlinkSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { messageOf } from '../../shared/kube/errors.js';
import { Daemon } from './daemon.js';
import { scratchDirectory } from './lifeline.js';
import { downloadReleases, KUBERNETES_VERSION, type ReleaseSites } from './releases.js';

const PROGRAMS = [
  'etcd',
  'etcdctl',
  'kube-apiserver',
  'kube-controller-manager',
  'kube-scheduler',
  'kubectl',
];
const INSTALLERS = ['micromamba', 'mamba', 'conda'];
const CONDA_PACKAGES = [
  `kubernetes-server=${KUBERNETES_VERSION}`,
  `kubernetes-client=${KUBERNETES_VERSION}`,
  'etcd',
];

/** The path of each program, by name. */
export type Tools = Readonly<Record<string, string>>;

export interface Search {
  /** Programs that are needed besides those of the control plane. */
  readonly also?: readonly string[];
  readonly env?: NodeJS.ProcessEnv;
  readonly platform?: NodeJS.Platform;
  readonly sites?: ReleaseSites;
  readonly report?: (line: string) => void;
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

function pathOf(env: NodeJS.ProcessEnv): string[] {
  return (env.PATH ?? '').split(delimiter).filter(Boolean);
}

export function which(name: string, directories = pathOf(process.env)): string | undefined {
  return directories.map((directory) => resolve(directory, name)).find(isProgram);
}

function allIn(directories: string[], names: readonly string[]): Tools | undefined {
  const tools: Record<string, string> = {};
  for (const name of names) {
    const path = which(name, directories);
    if (!path) return undefined;
    tools[name] = path;
  }
  return tools;
}

/** Prefers the API server's neighbours, since the kubectl first on PATH may be of any version. */
function onPath(env: NodeJS.ProcessEnv, names: readonly string[]): Tools | undefined {
  const apiServer = which('kube-apiserver', pathOf(env));
  return apiServer ? allIn([dirname(apiServer), ...pathOf(env)], names) : undefined;
}

async function installFromConda(
  installer: string,
  staging: string,
  env: NodeJS.ProcessEnv,
): Promise<void> {
  const args = ['create', '--yes', '--quiet', '--prefix', join(staging, 'conda')];
  const channel = ['--override-channels', '--channel', 'conda-forge'];
  const log = join(staging, 'install.log');
  const daemon = new Daemon(installer, [...args, ...channel, ...CONDA_PACKAGES], log, env);
  if ((await daemon.exited) !== 0) throw new Error(daemon.tail() || 'it failed with no output');
  symlinkSync(join('conda', 'bin'), join(staging, 'bin'));
}

/** Installs beside `home`, then renames, so that an interrupted install is never mistaken for one. */
async function installInto(
  home: string,
  names: readonly string[],
  install: (staging: string) => Promise<void>,
): Promise<Tools> {
  mkdirSync(dirname(home), { recursive: true });
  const staging = scratchDirectory('install', dirname(home));
  try {
    await install(staging.path);
    const missing = names.filter((name) => !isProgram(join(staging.path, 'bin', name)));
    if (missing.length > 0) throw new Error(`it did not provide ${missing.join(', ')}`);
    renameSync(staging.path, home);
  } catch (error) {
    // Another process may have finished the same install first.
    if (!allIn([join(home, 'bin')], names)) throw error;
  } finally {
    staging.remove();
  }
  return Object.fromEntries(names.map((name) => [name, join(home, 'bin', name)]));
}

function inChosenDirectory(directory: string, names: readonly string[]): Tools {
  const tools = allIn([directory], names);
  if (tools) return tools;
  const missing = names.filter((name) => !which(name, [directory]));
  throw new Error(`KUBECTL_LEASE_TOOLS is ${directory}, which lacks ${missing.join(', ')}`);
}

export async function findTools(search: Search = {}): Promise<Tools> {
  const { env = process.env, platform = process.platform, report = console.error } = search;
  const names = [...PROGRAMS, ...(search.also ?? [])];
  if (env.KUBECTL_LEASE_TOOLS) return inChosenDirectory(env.KUBECTL_LEASE_TOOLS, names);
  const cache = join(env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'kubectl-lease');
  const home = join(cache, `kubernetes-${KUBERNETES_VERSION}`);
  const found = onPath(env, names) ?? allIn([join(home, 'bin')], names);
  if (found) return found;

  const sources = new Map<string, (staging: string) => Promise<void>>();
  for (const name of INSTALLERS) {
    const installer = which(name, pathOf(env));
    if (!installer) continue;
    sources.set(`conda-forge, with ${name}`, (to) => installFromConda(installer, to, env));
  }
  if (platform === 'linux') {
    sources.set('the official releases', (to) => downloadReleases(to, report, search.sites));
  }
  const failures: string[] = [];
  for (const [source, install] of sources) {
    report(`Installing Kubernetes ${KUBERNETES_VERSION} and etcd into ${home} from ${source}`);
    try {
      return await installInto(home, names, install);
    } catch (error) {
      failures.push(`Installing from ${source} failed: ${messageOf(error)}`);
    }
  }
  const advice = [
    `The local control plane needs ${names.join(', ')}.`,
    'Install micromamba and try again, or put those programs on PATH or in a directory named by KUBECTL_LEASE_TOOLS.',
  ];
  throw new Error([...failures, ...advice].join('\n'));
}
