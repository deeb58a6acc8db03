// Downloads the official builds of Kubernetes, etcd and Helm, checked against the published sums.

import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { createWriteStream, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { promisify } from 'node:util';
import { messageOf } from '../../shared/kube/errors.js';

/** The newest that is tested. KUBECTL_LEASE_KUBERNETES chooses another. */
export const KUBERNETES_VERSION = '1.34.3';
/** The version that kubeadm installs with this Kubernetes. */
export const ETCD_VERSION = '3.6.5';
export const HELM_VERSION = '4.2.0';
/** The chart and the recipes are tested with each. */
export const HELM_VERSIONS = ['3.19.0', HELM_VERSION];

const DOWNLOAD_TIMEOUT_MS = 15 * 60_000;
const KUBERNETES_PROGRAMS = [
  'kube-apiserver',
  'kube-controller-manager',
  'kube-scheduler',
  'kubectl',
  'kubelet',
];

export interface ReleaseSites {
  readonly kubernetes: string;
  readonly etcd: string;
  readonly helm: string;
}

export interface Download {
  readonly platform: NodeJS.Platform;
  /** As Node names it. */
  readonly arch: string;
  readonly sites: ReleaseSites;
  readonly report: (line: string) => void;
}

export const OFFICIAL_SITES: ReleaseSites = {
  kubernetes: 'https://dl.k8s.io/release',
  etcd: 'https://github.com/etcd-io/etcd/releases/download',
  helm: 'https://get.helm.sh',
};

/** Node's name for a processor, as Go writes it. */
export function goArch(arch: string = process.arch): string {
  return { x64: 'amd64', ppc64: 'ppc64le' }[arch] ?? arch;
}

async function get(url: string): Promise<Response> {
  const signal = AbortSignal.timeout(DOWNLOAD_TIMEOUT_MS);
  const reply = await fetch(url, { signal }).catch((error: Error) => {
    throw new Error(`could not fetch ${url}: ${messageOf(error.cause ?? error)}`, { cause: error });
  });
  if (!reply.ok) throw new Error(`${url} answered ${reply.status}`);
  return reply;
}

async function download(url: string, sha256: string | undefined, path: string): Promise<void> {
  if (!sha256) throw new Error(`no checksum is published for ${url}`);
  const { body } = await get(url);
  const hash = createHash('sha256');
  async function* hashed(): AsyncGenerator<Uint8Array> {
    for await (const chunk of (body ?? []) as AsyncIterable<Uint8Array>) {
      hash.update(chunk);
      yield chunk;
    }
  }
  await pipeline(hashed, createWriteStream(path, { mode: 0o755 }));
  const actual = hash.digest('hex');
  if (actual !== sha256) throw new Error(`${url} has the checksum ${actual}, not ${sha256}`);
}

async function checksums(url: string): Promise<string[][]> {
  const text = await (await get(url)).text();
  return text.split('\n').map((line) => line.trim().split(/\s+\*?/));
}

/** Kubernetes publishes its servers for Linux only. */
export async function downloadKubernetes(
  bin: string,
  version: string,
  { arch, sites, report }: Download,
): Promise<void> {
  for (const name of KUBERNETES_PROGRAMS) {
    const url = `${sites.kubernetes}/v${version}/bin/linux/${goArch(arch)}/${name}`;
    report(`Downloading ${url}`);
    await download(url, (await checksums(`${url}.sha256`))[0]?.[0], join(bin, name));
  }
}

export async function downloadEtcd(
  bin: string,
  { platform, arch, sites, report }: Download,
): Promise<void> {
  const release = `${sites.etcd}/v${ETCD_VERSION}`;
  const folder = `etcd-v${ETCD_VERSION}-${platform}-${goArch(arch)}`;
  const archive = `${folder}.${platform === 'darwin' ? 'zip' : 'tar.gz'}`;
  report(`Downloading ${release}/${archive}`);
  const sum = (await checksums(`${release}/SHA256SUMS`)).find(([, file]) => file === archive)?.[0];
  const path = join(bin, archive);
  await download(`${release}/${archive}`, sum, path);
  await unpack(
    path,
    ['etcd', 'etcdctl', 'etcdutl'].map((name) => `${folder}/${name}`),
  );
}

export async function downloadHelm(
  bin: string,
  version: string,
  { platform, arch, sites, report }: Download,
): Promise<void> {
  const folder = `${platform}-${goArch(arch)}`;
  const url = `${sites.helm}/helm-v${version}-${folder}.tar.gz`;
  report(`Downloading ${url}`);
  const path = join(bin, 'helm.tar.gz');
  await download(url, (await checksums(`${url}.sha256sum`))[0]?.[0], path);
  await unpack(path, [`${folder}/helm`]);
}

/** Replaces an archive by these members of its one folder. */
async function unpack(path: string, members: readonly string[]): Promise<void> {
  // macOS's tar is bsdtar, which reads a zip file too.
  const args = ['-xf', path, '-C', dirname(path), '--strip-components=1', ...members];
  await promisify(execFile)('tar', args);
  rmSync(path);
}
