// Builds the images with no registry: the base is a stand-in, made of a local Node.

import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { projectPath } from '../../scripts/control-plane/project.js';
import { which } from '../../scripts/control-plane/tools.js';
import { VERSION } from '../../shared/product.js';
import { BUSYBOX_IMAGE, CLIENT_IMAGE } from './names.js';

const BASE_IMAGE = 'localhost/base:test';
/** The name in the shipped kustomization, as containerd spells it out. */
const SERVER_IMAGE = `docker.io/library/kubectl-lease:${VERSION}`;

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
function addProgram(program: string, root: string, to: string) {
  copy(program, root, to);
  for (const library of librariesOf(program)) {
    const name = basename(library);
    copy(library, root, name.startsWith('ld-') ? library : join('/lib', name));
  }
}

function addBusybox(root: string) {
  const busybox = which('busybox')!;
  addProgram(busybox, root, '/bin/busybox');
  for (const name of ['sh', 'sleep', 'kill', 'pidof', 'stty', 'tty', 'id']) {
    symlinkSync('busybox', join(root, 'bin', name));
  }
}

/** Writes a docker archive of each image into `archives`. */
export function buildImages(workspace: string, archives: string, nodePath: string) {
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

  mkdirSync(archives);
  for (const [index, tag] of [BUSYBOX_IMAGE, CLIENT_IMAGE, SERVER_IMAGE].entries()) {
    buildah('push', tag, `docker-archive:${join(archives, `${index}.tar`)}:${tag}`);
  }
}
