// Drawn programs whose names are those of Namespaces, while others copy, restore, veto and forge them.

import { ApiError } from '../../../shared/kube/errors.js';
import { install, NAMESPACE_ROLE, RBAC } from '../install.js';
import { isTerminating, labelOf, NAMESPACE_LEASE, REAP } from '../objects.js';
import { deploy } from '../server.js';
import type { World } from '../world.js';
import { Programs } from './programs.js';

const NAMES = ['red', 'green'];
const PROTECTED = ['default', 'kube-public', 'kubectl-lease'];
const NAMESPACES = '/api/v1/namespaces';
const leasesIn = (name: string) => `/apis/coordination.k8s.io/v1/namespaces/${name}/leases`;

/** People with kubectl. */
class Meddler {
  #backup: { namespace; lease; binding } | undefined;

  constructor(private readonly world: World) {}

  #active(name: string) {
    const namespace = this.world.server.get('namespaces', name, '');
    return isTerminating(namespace) ? undefined : namespace;
  }

  /** Somebody else's Namespace, which merely has the name. */
  make(name: string) {
    if (!this.world.server.get('namespaces', name, ''))
      this.world.kubectl('POST', NAMESPACES, { metadata: { name } });
  }

  remove(name: string) {
    if (this.#active(name) && NAMES.includes(name))
      this.world.kubectl('DELETE', `${NAMESPACES}/${name}`);
  }

  label(name: string, labels: object) {
    if (this.#active(name))
      this.world.kubectl('PATCH', `${NAMESPACES}/${name}`, { metadata: { labels } });
  }

  backUp(name: string) {
    const { server } = this.world;
    const [namespace, lease] = [this.#active(name), server.get('leases', NAMESPACE_LEASE, name)];
    if (namespace && lease)
      this.#backup = {
        namespace,
        lease,
        binding: server.get('rolebindings', NAMESPACE_ROLE, name),
      };
  }

  /** Under its own name or another. As a backup tool does, it drops owners, and adds what is missing. */
  restore(name: string) {
    const { world } = this;
    if (!this.#backup) return;
    const { namespace, lease, binding } = this.#backup;
    const copy = (path: string, object, as = object.metadata.name) => {
      const { labels, annotations } = object.metadata;
      world.kubectl('POST', path, { ...object, metadata: { name: as, labels, annotations } });
    };
    if (!world.server.get('namespaces', name, '')) copy(NAMESPACES, namespace, name);
    if (!this.#active(name)) return;
    if (!world.server.get('leases', NAMESPACE_LEASE, name)) copy(leasesIn(name), lease);
    if (binding && !world.server.get('rolebindings', NAMESPACE_ROLE, name))
      copy(`${RBAC}/namespaces/${name}/rolebindings`, binding);
  }

  /** An editor may read the Namespace's UID, and write any Lease in it. */
  forge(name: string) {
    const { world } = this;
    if (!this.#active(name)) return;
    const uid = world.chance(0.7) ? this.#active(name).metadata.uid : 'another-uid';
    this.deleteLease(name);
    const labels = { 'kubectl-lease.io/pod-backed': 'true', 'kubectl-lease.io/namespace-uid': uid };
    const renewTime = new Date(world.clock.wallMs()).toISOString().replace('Z', '000Z');
    const spec = { holderIdentity: NAMESPACE_LEASE, leaseDurationSeconds: 3, renewTime };
    world.kubectl('POST', leasesIn(name), { metadata: { name: NAMESPACE_LEASE, labels }, spec });
  }

  deleteLease(name: string) {
    if (this.world.server.get('leases', NAMESPACE_LEASE, name))
      this.world.kubectl('DELETE', `${leasesIn(name)}/${NAMESPACE_LEASE}`);
  }

  /** An admin marks it by hand, whatever its name. */
  arm(name: string) {
    this.label(name, { 'kubectl-lease.io/armed': this.#active(name)?.metadata.uid });
    this.forge(name);
  }
}

/** The writes with which a Namespace is armed, once it has been made. */
const STEPS = [
  (object, plural: string) =>
    plural === 'leases' && object.metadata.name === NAMESPACE_LEASE && !object.metadata.uid,
  (_, plural: string) => plural === 'rolebindings',
  (object, plural: string) =>
    plural === 'namespaces' && labelOf(object, 'armed') === (object.metadata.uid ?? NaN),
];

/** A policy refuses each step of the commands in turn, and then none. */
function refuseSteps(world: World) {
  let turn = 0;
  world.repeat(4000, () => turn++);
  world.server.admit = (object, plural, _, { sender }) => {
    if (sender && STEPS[turn % (STEPS.length + 1)]?.(object, plural))
      throw new ApiError(422, 'denied by a policy', plural);
  };
}

export function namespacePrograms(world: World) {
  install(world, { hasAllRights: world.chance(0.6) });
  // Commands are few here, so the reaper must be free to act.
  if (world.chance(0.6)) world.faults.spareServers();
  const meddler = new Meddler(world);
  meddler.make('kube-public');
  const names = [...NAMES, ...(world.chance(0.6) ? world.some(PROTECTED, 0.3) : [])];
  for (const name of names) world.kubectl('POST', `${RBAC}/clusterroles`, { metadata: { name } });
  deploy(world, 1);
  if (world.chance(0.25)) refuseSteps(world);
  const acts = world.some<(name: string) => void>(
    [
      (name) => meddler.make(name),
      (name) => meddler.remove(name),
      (name) =>
        meddler.label(name, { [REAP]: world.pick([null, 'true', 'false', 'never', 'never']) }),
      (name) => (meddler.backUp(world.pick(names)), meddler.restore(name)),
      (name) => meddler.forge(name),
      (name) => meddler.deleteLease(name),
      (name) => meddler.arm(name),
    ],
    0.55,
  );
  for (const act of acts) world.repeat(world.spread(4000, 20_000), () => act(world.pick(names)));
  // Commands come seldom enough that a Lease can expire between them.
  return new Programs(world, names, 'namespace/').run(world.pick([700, 2000]));
}
