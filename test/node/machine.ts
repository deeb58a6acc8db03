// Boots the node, in machine.sh, and takes it down again.

import { execFileSync } from 'node:child_process';
import { copyFileSync, existsSync, mkdirSync, readlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Daemon } from '../../scripts/control-plane/daemon.js';
import { whenWeDie } from '../../scripts/control-plane/lifeline.js';
import { projectPath } from '../../scripts/control-plane/project.js';
import { API_ADDRESS, BUSYBOX_IMAGE, POD_RANGE } from './names.js';
import { cgroupRoot, cniDirectory } from './requirements.js';

/** Root inside the node is this user outside it. The range covers the image's user, 65532. */
const FIRST_ID = 200_000;
const ID_COUNT = 65_536;
/** A cgroup can go only once the kernel has finished with the processes that were in it. */
const REMOVE_CGROUP =
  'for _ in $(seq 100); do find "$1" -depth -type d -delete && break; sleep 0.1; done';

const KUBELET = {
  apiVersion: 'kubelet.config.k8s.io/v1beta1',
  kind: 'KubeletConfiguration',
  // Only this network namespace can reach it.
  authentication: { anonymous: { enabled: true }, webhook: { enabled: false } },
  authorization: { mode: 'AlwaysAllow' },
  // It has no say over resource limits, swap, the firewall or DNS.
  featureGates: { KubeletInUserNamespace: true },
  cgroupsPerQOS: false,
  enforceNodeAllocatable: [],
  failSwapOn: false,
  makeIPTablesUtilChains: false,
  resolvConf: '',
  // However full the host's disk is, nothing may be evicted, and no image could be pulled again.
  localStorageCapacityIsolation: false,
  evictionHard: { 'nodefs.available': '0%' },
  imageGCHighThresholdPercent: 100,
};

const NETWORK = {
  cniVersion: '1.0.0',
  name: 'pods',
  plugins: [
    {
      type: 'bridge',
      isGateway: true,
      ipam: { type: 'host-local', subnet: POD_RANGE, routes: [{ dst: `${API_ADDRESS}/32` }] },
    },
  ],
};

const configForContainerd1 = (directory: string) => `version = 2

[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "${BUSYBOX_IMAGE}"
  # A user namespace allows none of these.
  disable_apparmor = true
  disable_cgroup = true
  disable_hugetlb_controller = true
  restrict_oom_score_adj = true

[plugins."io.containerd.grpc.v1.cri".containerd]
  snapshotter = "native"

[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "${cniDirectory()}"
  conf_dir = "${directory}/network"
`;

/**
 * containerd 2 splits the CRI plugin in two. It converts the older format, but not every release
 * carries the snapshotter and the sandbox image over. The key for the CNI plugins' directory also
 * changes between releases, so machine.sh links them into the default one.
 */
const configForContainerd2 = (directory: string) => `version = 3

[plugins."io.containerd.cri.v1.images"]
  snapshotter = "native"

[plugins."io.containerd.cri.v1.images".pinned_images]
  sandbox = "${BUSYBOX_IMAGE}"

[plugins."io.containerd.cri.v1.runtime"]
  # A user namespace allows none of these.
  disable_apparmor = true
  disable_hugetlb_controller = true
  restrict_oom_score_adj = true

[plugins."io.containerd.cri.v1.runtime".cni]
  conf_dir = "${directory}/network"
`;

/** containerd prints its name, its Go package, its version with or without a "v", and a commit. */
function containerdMajor(): number {
  const line = execFileSync('containerd', ['--version'], { encoding: 'utf8' });
  const major = /\sv?(\d+)\.\d+/.exec(line)?.[1];
  if (!major) throw new Error(`containerd --version names no version: ${line}`);
  return Number(major);
}

/** `directory` holds images/. The kubelet starts once a kubeconfig appears beside that. */
export async function bootMachine(directory: string, kubeletPath: string) {
  const file = (name: string) => join(directory, name);
  const major = containerdMajor();
  const containerdConfig = major === 1 ? configForContainerd1 : configForContainerd2;
  mkdirSync(file('network'));
  writeFileSync(file('network/pods.conflist'), JSON.stringify(NETWORK));
  writeFileSync(file('kubelet.json'), JSON.stringify(KUBELET));
  writeFileSync(file('containerd.toml'), containerdConfig(directory));
  // The node's user may not be able to read the checkout or the cache.
  copyFileSync(projectPath('test/node/machine.sh'), file('machine.sh'));
  copyFileSync(kubeletPath, file('kubelet'));

  const cgroup = join(cgroupRoot()!, `kubectl-lease-node-${process.pid}`);
  const callOff = whenWeDie(REMOVE_CGROUP, cgroup);
  mkdirSync(cgroup);
  execFileSync('chown', ['-R', `${FIRST_ID}:${FIRST_ID}`, directory, cgroup]);

  const env = {
    PATH: process.env.PATH,
    HOME: directory,
    CGROUP: cgroup,
    API_ADDRESS,
    CONTAINERD_MAJOR: String(major),
    CNI_PLUGINS: cniDirectory(),
  };
  const daemon = new Daemon(file('machine.sh'), ['join-cgroup'], file('machine.log'), env);
  const proc = `/proc/${daemon.pid}`;
  await daemon.until(
    'its user namespace',
    () => readlinkSync(`${proc}/ns/user`) !== readlinkSync('/proc/self/ns/user'),
  );
  for (const map of ['uid_map', 'gid_map']) {
    writeFileSync(`${proc}/${map}`, `0 ${FIRST_ID} ${ID_COUNT}`);
  }
  await daemon.until('containerd to import the images', () => existsSync(file('booted')));

  return {
    networkNamespace: `${proc}/ns/net`,
    async stop() {
      await daemon.kill();
      execFileSync('sh', ['-c', REMOVE_CGROUP, 'sh', cgroup], { stdio: 'ignore' });
      callOff();
    },
  };
}
