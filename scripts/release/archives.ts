import { execFileSync } from 'node:child_process';
import { copyFileSync, existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { VERSION } from '../../shared/product.js';
import { scratchDirectory } from '../control-plane/lifeline.js';
import { projectPath } from '../control-plane/project.js';
import { goArch } from '../control-plane/releases.js';
import { licenceOf, type NodeBuild } from '../embedded-node.js';
import { packageBinary } from '../package.js';

const PREFIX = `kubectl-lease_${VERSION}_`;

export interface Archive {
  readonly path: string;
  /** Both as Go and krew write them. */
  readonly os: string;
  readonly arch: string;
}

/** Packs the plugin for this machine's platform, and returns the archive's path. */
export async function makeArchive(directory: string, node: NodeBuild): Promise<string> {
  const contents = scratchDirectory('release');
  const file = (name: string): string => join(contents.path, name);
  await packageBinary(file('kubectl-lease'), node);
  const licence = licenceOf(node);
  if (!licence)
    throw new Error(`${node.path} came with no licence: pass an official build as --node`);
  copyFileSync(licence, file('NODE-LICENSE.txt'));
  copyFileSync(projectPath('LICENSE'), file('LICENSE'));
  copyFileSync(projectPath('dist/THIRD-PARTY-NOTICES.txt'), file('THIRD-PARTY-NOTICES.txt'));
  const path = join(directory, `${PREFIX}${process.platform}_${goArch(node.arch)}.tar.gz`);
  execFileSync('tar', ['-czf', path, '-C', contents.path, ...readdirSync(contents.path)], {
    // Keeps macOS's tar from adding a file of attributes beside each member.
    env: { ...process.env, COPYFILE_DISABLE: '1' },
  });
  contents.remove();
  return path;
}

/** The archives of this version, from whichever platforms they came. */
export function archivesIn(directory: string): Archive[] {
  const names = existsSync(directory) ? readdirSync(directory).sort() : [];
  return names.flatMap((name) => {
    const platform = name.startsWith(PREFIX) ? name.slice(PREFIX.length) : '';
    const [, os, arch] = /^(\w+)_(\w+)\.tar\.gz$/.exec(platform) ?? [];
    return os && arch ? [{ path: join(directory, name), os, arch }] : [];
  });
}
