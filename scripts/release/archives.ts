import { execFileSync } from 'node:child_process';
import { copyFileSync, existsSync, readdirSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import { VERSION } from '../../shared/version.js';
import { scratchDirectory } from '../control-plane/lifeline.js';
import { projectPath } from '../control-plane/project.js';
import { goArch } from '../control-plane/releases.js';
import { packageBinary } from '../package.js';

const PREFIX = `kubectl-lease_${VERSION}_`;

export interface Archive {
  readonly path: string;
  /** Both as Go and krew write them. */
  readonly os: string;
  readonly arch: string;
}

/** The binary contains Node, whose licence must travel with it. */
function nodeLicence(nodePath: string): string {
  const places = ['LICENSE', 'share/doc/nodejs/LICENSE', 'share/doc/nodejs/copyright'];
  const prefix = join(realpathSync(nodePath), '../..');
  const found = places.map((place) => join(prefix, place)).find((path) => existsSync(path));
  if (!found) throw new Error(`${prefix} lacks Node's licence: pass an official build as --node`);
  return found;
}

/** Packs the plugin for this machine's platform, and returns the archive's path. */
export async function makeArchive(directory: string, nodePath: string): Promise<string> {
  const contents = scratchDirectory('release');
  const file = (name: string): string => join(contents.path, name);
  copyFileSync(projectPath('LICENSE'), file('LICENSE'));
  copyFileSync(projectPath('dist/THIRD-PARTY-NOTICES.txt'), file('THIRD-PARTY-NOTICES.txt'));
  copyFileSync(nodeLicence(nodePath), file('NODE-LICENSE.txt'));
  await packageBinary({ output: file('kubectl-lease'), nodePath });
  const path = join(directory, `${PREFIX}${process.platform}_${goArch()}.tar.gz`);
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
