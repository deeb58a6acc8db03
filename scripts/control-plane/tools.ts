// Finds the Kubernetes programs, etcd and Helm, or installs them into the user's cache.

import { accessSync, constants, mkdirSync, renameSync, statSync, symlinkSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { messageOf } from '../../shared/kube/errors.js';
import { quote } from '../../shared/text/input-error.js';
import { Daemon } from './daemon.js';
import { scratchDirectory } from './lifeline.js';
import {
  downloadEtcd,
  downloadHelm,
  downloadKubernetes,
  HELM_VERSION,
  KUBERNETES_VERSION,
  OFFICIAL_SITES,
  type Download,
} from './releases.js';

const PROGRAMS = [
  'etcd',
  'etcdctl',
  'kube-apiserver',
  'kube-controller-manager',
  'kube-scheduler',
  'kubectl',
];
const INSTALLERS = ['micromamba', 'mamba', 'conda'];
const NGINX = 'nginx=1.31';

/** The path of each program, by name. */
export type Tools = Readonly<Record<string, string>>;

/** Fills `staging`/bin. */
type Install = (staging: string) => Promise<void>;

export interface Search extends Partial<Download> {
  /** Programs that are needed besides those of the control plane. */
  readonly also?: readonly string[];
  readonly env?: NodeJS.ProcessEnv;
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
  packages: readonly string[],
  staging: string,
  env: NodeJS.ProcessEnv,
): Promise<void> {
  const args = ['create', '--yes', '--quiet', '--prefix', join(staging, 'conda')];
  const channel = ['--override-channels', '--channel', 'conda-forge'];
  const log = join(staging, 'install.log');
  const daemon = new Daemon(installer, [...args, ...channel, ...packages], log, env);
  if ((await daemon.exited) !== 0) throw new Error(daemon.tail() || 'it failed with no output');
  symlinkSync(join('conda', 'bin'), join(staging, 'bin'));
}

/** Installs beside `home`, then renames, so that an interrupted install is never mistaken for one. */
async function installInto(
  home: string,
  names: readonly string[],
  install: Install,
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

/** Tries each source in turn. If all fail, it throws their reasons, followed by `advice`. */
async function installFromFirst(
  sources: ReadonlyMap<string, Install>,
  { home, names }: { home: string; names: readonly string[] },
  announce: (source: string) => void,
  advice: string,
): Promise<Tools> {
  const failures: string[] = [];
  for (const [source, install] of sources) {
    announce(source);
    try {
      return await installInto(home, names, install);
    } catch (error) {
      failures.push(`Installing from ${source} failed: ${messageOf(error)}`);
    }
  }
  throw new Error([...failures, advice].join('\n'));
}

export function cacheOf(env: NodeJS.ProcessEnv): string {
  return join(env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'kubectl-lease');
}

function inChosenDirectory(directory: string, names: readonly string[]): Tools {
  const tools = allIn([directory], names);
  if (tools) return tools;
  const missing = names.filter((name) => !which(name, [directory]));
  throw new Error(`KUBECTL_LEASE_TOOLS is ${directory}, which lacks ${missing.join(', ')}`);
}

/**
 * The ways to install on this machine, best first. Linux has both programs from either source. A Mac
 * needs one from each: only conda-forge builds Kubernetes for it, and only for Apple silicon, for
 * which it has no etcd.
 */
function sourcesFor(
  env: NodeJS.ProcessEnv,
  version: string,
  download: Download,
): Map<string, Install> {
  const { platform, arch } = download;
  const kubernetes = [`kubernetes-server=${version}`, `kubernetes-client=${version}`];
  const sources = new Map<string, Install>();
  for (const name of INSTALLERS) {
    const installer = which(name, pathOf(env));
    if (!installer) continue;
    if (platform === 'linux') {
      sources.set(`conda-forge, with ${name}`, (staging) =>
        installFromConda(installer, [...kubernetes, 'etcd'], staging, env),
      );
    } else if (platform === 'darwin' && arch === 'arm64') {
      sources.set(`etcd's release and conda-forge, with ${name}`, async (staging) => {
        await installFromConda(installer, kubernetes, staging, env);
        await downloadEtcd(join(staging, 'bin'), download);
      });
    }
  }
  if (platform === 'linux') {
    sources.set('the official releases', async (staging) => {
      const bin = join(staging, 'bin');
      mkdirSync(bin);
      await downloadKubernetes(bin, version, download);
      await downloadEtcd(bin, download);
    });
  }
  return sources;
}

function adviceFor({ platform, arch }: Download): string {
  const byHand = 'put those programs on PATH or in a directory named by KUBECTL_LEASE_TOOLS';
  if (platform === 'linux' || (platform === 'darwin' && arch === 'arm64')) {
    return `Install micromamba and try again, or ${byHand}.`;
  }
  return `Neither Kubernetes nor conda-forge publishes its servers for ${platform} on ${arch}. Use a Linux container or VM, or build and ${byHand}.`;
}

/** Only a slow test needs nginx. It takes conda-forge's, whose version and modules it knows. */
export async function findNginx(env = process.env): Promise<Tools> {
  const target = { home: join(cacheOf(env), NGINX.replace('=', '-')), names: ['nginx'] };
  const found = allIn([join(target.home, 'bin')], target.names);
  if (found) return found;
  const installer = INSTALLERS.map((name) => which(name, pathOf(env))).find(Boolean);
  if (!installer) throw new Error('This test needs nginx. Install micromamba and try again.');
  return installInto(target.home, target.names, (staging) =>
    installFromConda(installer, [NGINX], staging, env),
  );
}

export async function findTools(search: Search = {}): Promise<Tools> {
  const { env = process.env, platform = process.platform, arch = process.arch } = search;
  const { sites = OFFICIAL_SITES, report = console.error } = search;
  const names = [...PROGRAMS, ...(search.also ?? [])];
  if (env.KUBECTL_LEASE_TOOLS) return inChosenDirectory(env.KUBECTL_LEASE_TOOLS, names);
  const chosen = env.KUBECTL_LEASE_KUBERNETES;
  const version = chosen || KUBERNETES_VERSION;
  if (!/^\d+\.\d+\.\d+$/.test(version))
    throw new Error(`KUBECTL_LEASE_KUBERNETES is ${quote(version)}: give a version such as 1.30.3`);
  const home = join(cacheOf(env), `kubernetes-${version}`);
  // What is on PATH may be of any version.
  const found = (chosen ? undefined : onPath(env, names)) ?? allIn([join(home, 'bin')], names);
  if (found) return found;

  const download = { platform, arch, sites, report };
  return installFromFirst(
    sourcesFor(env, version, download),
    { home, names },
    (source) => report(`Installing Kubernetes ${version} and etcd into ${home} from ${source}`),
    `The local control plane needs ${names.join(', ')}.\n${adviceFor(download)}`,
  );
}

/**
 * Only the tests need Helm, so it is installed apart from the control plane. Without `version`, any
 * that the user has will do.
 */
export async function findHelm(search: Search & { version?: string } = {}): Promise<Tools> {
  const { env = process.env, platform = process.platform, arch = process.arch } = search;
  const { sites = OFFICIAL_SITES, report = console.error } = search;
  const { version = HELM_VERSION } = search;
  const names = ['helm'];
  const home = join(cacheOf(env), `helm-${version}`);
  const chosen = env.KUBECTL_LEASE_TOOLS ? [env.KUBECTL_LEASE_TOOLS] : [];
  const own = search.version ? [] : [...chosen, ...pathOf(env)];
  const found = allIn([...own, join(home, 'bin')], names);
  if (found) return found;

  const sources = new Map<string, Install>();
  for (const name of INSTALLERS) {
    const installer = which(name, pathOf(env));
    if (!installer) continue;
    sources.set(`conda-forge, with ${name}`, (staging) =>
      installFromConda(installer, [`kubernetes-helm=${version}`], staging, env),
    );
  }
  sources.set('the official release', async (staging) => {
    mkdirSync(join(staging, 'bin'));
    await downloadHelm(join(staging, 'bin'), version, { platform, arch, sites, report });
  });
  return installFromFirst(
    sources,
    { home, names },
    (source) => report(`Installing Helm ${version} into ${home} from ${source}`),
    `The tests need helm. Put it ${search.version ? `in ${home}/bin` : 'on PATH'}, or install micromamba and try again.`,
  );
}
