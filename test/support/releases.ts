// The programs of earlier releases, built from this repository's history into the user's cache.

import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { scratchDirectory } from '../../scripts/control-plane/lifeline.js';
import { projectPath } from '../../scripts/control-plane/project.js';
import { cacheOf } from '../../scripts/control-plane/tools.js';
import { startCommand, words, type Args, type CommandOptions } from './commands.js';

/** Oldest first. Both call themselves 0.1.0, so they go by their commits. */
export const RELEASES = ['eb79f05', 'd3de84a'] as const;
export type Release = (typeof RELEASES)[number];

const COMMITS: Record<Release, string> = {
  eb79f05: 'eb79f0532d72aa2679339010fb6553c7563cd27c',
  d3de84a: 'd3de84a37a74f93c298adec8ffd7c333d3991d21',
};

const treeOf = (release: Release) => join(cacheOf(process.env), `release-${release}`);

/** Where a release's files are, once `buildRelease` or `useReleases` has built it. */
export function released(release: Release) {
  const tree = treeOf(release);
  if (!existsSync(tree)) throw new Error(`${release} is not built: call useReleases() first`);
  return {
    plugin: join(tree, 'dist/kubectl-lease.cjs'),
    server: join(tree, 'dist/webhook.cjs'),
    library: join(tree, 'dist/library.cjs'),
    manifests: join(tree, 'manifests'),
  };
}

/** Builds with the release's own lock file and build script, unless the cache has it. */
export async function buildRelease(release: Release) {
  const tree = treeOf(release);
  if (existsSync(tree)) return released(release);
  mkdirSync(dirname(tree), { recursive: true });
  const staging = scratchDirectory('release', dirname(tree));
  const run = (program: string, ...args: string[]) =>
    promisify(execFile)(program, args, { cwd: staging.path });
  try {
    const archive = join(staging.path, 'source.tar');
    await run('git', '-C', projectPath(), 'archive', '-o', archive, COMMITS[release]).catch(
      (cause) => {
        const advice = 'The tests need a clone with its history: try `git fetch --unshallow`';
        throw new Error(`cannot read commit ${release}. ${advice}`, { cause });
      },
    );
    await run('tar', '-xf', archive);
    await run('npm', 'ci', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund');
    await run(process.execPath, '--import=tsx', 'scripts/build.ts');
    for (const name of ['source.tar', 'node_modules'])
      rmSync(join(staging.path, name), { recursive: true });
    renameSync(staging.path, tree);
  } catch (error) {
    // Another process may have finished the same build first.
    if (!existsSync(tree)) throw error;
  } finally {
    staging.remove();
  }
  return released(release);
}

/** Makes sure that every release is built before the tests of the enclosing `describe`. */
export function useReleases() {
  before('build the released programs', async function () {
    this.timeout(600_000);
    await Promise.all(RELEASES.map(buildRelease));
  });
}

export function startReleasedLease(release: Release, args: Args, options?: CommandOptions) {
  return startCommand(process.execPath, [released(release).plugin, ...words(args)], options);
}

export const releasedLease = (release: Release, args: Args, options?: CommandOptions) =>
  startReleasedLease(release, args, options).exited;
