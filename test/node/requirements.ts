import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { which } from '../../scripts/control-plane/tools.js';
import { chosenNode, NODE_VARIABLE, whyNotEmbeddable } from '../../scripts/embedded-node.js';

/** Each program, and the Debian package that has it. */
const PACKAGES = {
  buildah: 'buildah',
  busybox: 'busybox-static',
  containerd: 'containerd',
  ctr: 'containerd',
  ip: 'iproute2',
  nsenter: 'util-linux',
  runc: 'runc',
  script: 'bsdutils',
  setpriv: 'util-linux',
  unshare: 'util-linux',
};

export function cniDirectory() {
  return ['/usr/lib/cni', '/usr/libexec/cni'].find((directory) => which('bridge', [directory]));
}

export function cgroupRoot() {
  return readFileSync('/proc/self/mounts', 'utf8').match(/^\S+ (\S+) cgroup2 rw/m)?.[1];
}

/** What keeps this machine from running a node. */
export function obstacles() {
  if (process.platform !== 'linux') return ['it needs Linux'];
  const found = Object.entries(PACKAGES)
    .filter(([program]) => !which(program))
    .map(([program, name]) => `${program} is not on PATH (Debian package ${name})`);
  if (!cniDirectory()) found.push('no CNI plugins (Debian package containernetworking-plugins)');
  const unfit = whyNotEmbeddable(chosenNode());
  if (unfit) found.push(`${unfit}: name another in ${NODE_VARIABLE}`);
  if (!cgroupRoot()) found.push('no writable cgroup2 file system is mounted');
  if (process.getuid?.() !== 0) {
    found.push('it needs root, to hand a cgroup and a range of user ids to the node');
  } else if (which('unshare') && spawnSync('unshare', ['--user', '--net', 'true']).status !== 0) {
    found.push('this machine does not allow user and network namespaces');
  }
  return found;
}
