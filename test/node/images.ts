// Builds the images with no registry: each base is a stand-in, made of local programs.

import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { projectPath } from '../../scripts/control-plane/project.js';
import { which } from '../../scripts/control-plane/tools.js';
import { chosenNode } from '../../scripts/embedded-node.js';
import { makeArchive } from '../../scripts/release/archives.js';
import { VERSION } from '../../shared/product.js';
import { recipe } from '../support/recipes.js';
import {
  BUSYBOX_IMAGE,
  CLIENT_IMAGE,
  PLUGIN_IMAGE,
  REPORT_IMAGE,
  SERVER_IMAGE,
  SHOP_IMAGE,
} from './names.js';

const BASE_IMAGE = 'localhost/base:test';
const GLIBC_IMAGE = 'localhost/glibc:test';
/** The name in the shipped kustomization, as containerd spells it out. */
const KUSTOMIZED_IMAGE = `docker.io/library/kubectl-lease:${VERSION}`;

const output = (program: string, ...args: string[]) =>
  execFileSync(program, args, { encoding: 'utf8', stdio: 'pipe' });

function copy(from: string, root: string, to: string) {
  cpSync(from, join(root, to), { dereference: true });
}

function librariesOf(program: string) {
  try {
    return [...output('ldd', program).matchAll(/(\/\S+) \(0x/g)].map(([, path]) => path);
  } catch {
    // ldd fails on a static program.
    return [];
  }
}

/** The loader stays where the program expects it, and looks for the other libraries in /lib. */
function addLibraries(program: string, root: string) {
  for (const library of librariesOf(program)) {
    const name = basename(library);
    copy(library, root, name.startsWith('ld-') ? library : join('/lib', name));
  }
}

function addProgram(program: string, root: string, to: string) {
  copy(program, root, to);
  addLibraries(program, root);
}

const withScript = (name: string, body: string) => (root: string) => {
  mkdirSync(join(root, 'app'), { recursive: true });
  writeFileSync(join(root, 'app', name), `#!/bin/sh\n${body}\n`, { mode: 0o755 });
};

function addBusybox(root: string) {
  const busybox = which('busybox')!;
  addProgram(busybox, root, '/bin/busybox');
  for (const name of ['sh', 'sleep', 'kill', 'pidof', 'stty', 'tty', 'id', 'cp']) {
    symlinkSync('busybox', join(root, 'bin', name));
  }
}

/** Writes a docker archive of each image into `archives`. */
export async function buildImages(workspace: string, archives: string, nodePath: string) {
  const store = [`--root=${workspace}/store`, `--runroot=${workspace}/run`, '--storage-driver=vfs'];
  const buildah = (...args: string[]) => output('buildah', ...store, ...args);
  const build = (tag: string, context: string, ...flags: string[]) =>
    buildah('bud', '--isolation=chroot', '--pull-never', `--tag=${tag}`, ...flags, context);
  const assemble = (tag: string, lines: string[], fill: (root: string) => void) => {
    const context = join(workspace, tag.replace(/\W/g, '-'));
    fill(join(context, 'root'));
    writeFileSync(join(context, 'Dockerfile'), [...lines, 'COPY root /'].join('\n'));
    build(tag, context);
  };

  assemble(BUSYBOX_IMAGE, ['FROM scratch', 'CMD ["/bin/sleep", "86400"]'], addBusybox);
  assemble(BASE_IMAGE, ['FROM scratch'], (root) => addProgram(nodePath, root, '/nodejs/bin/node'));
  assemble(CLIENT_IMAGE, [`FROM ${BASE_IMAGE}`, 'ENV PATH=/bin:/nodejs/bin'], (root) => {
    addBusybox(root);
    copy(projectPath('dist/kubectl-lease.cjs'), root, '/kubectl-lease.cjs');
  });
  build(SERVER_IMAGE, projectPath(), `--build-arg=BASE_IMAGE=${BASE_IMAGE}`);

  const [release, embedded] = [join(workspace, 'release'), chosenNode()];
  mkdirSync(release);
  await makeArchive(release, embedded);
  assemble(GLIBC_IMAGE, [`FROM ${BUSYBOX_IMAGE}`], (root) => addLibraries(embedded.path, root));
  const dockerfile = `--file=${projectPath('Dockerfile.plugin')}`;
  build(PLUGIN_IMAGE, release, dockerfile, `--build-arg=BASE_IMAGE=${GLIBC_IMAGE}`);
  const app = [`FROM ${GLIBC_IMAGE}`, 'USER 1000'];
  assemble(SHOP_IMAGE, app, withScript('migrate', 'sleep 8; echo migrated'));
  assemble(REPORT_IMAGE, [...app, recipe('copy-plugin')], withScript('report', 'echo reported'));

  mkdirSync(archives);
  const tags = [BUSYBOX_IMAGE, CLIENT_IMAGE, SERVER_IMAGE, PLUGIN_IMAGE, SHOP_IMAGE, REPORT_IMAGE];
  for (const [index, tag] of tags.entries()) {
    buildah('push', tag, `docker-archive:${join(archives, `${index}.tar`)}:${tag}`);
  }
  buildah('push', SERVER_IMAGE, `docker-archive:${join(archives, 'k.tar')}:${KUSTOMIZED_IMAGE}`);
}
