import { Cluster } from '../../scripts/control-plane/cluster.js';
import type { ControlPlane, PlaneOptions } from '../../scripts/control-plane/control-plane.js';
import { install, type Replica } from '../../scripts/control-plane/installation.js';
import { contentsOf, wipe, type Contents } from './wipe.js';

let shared: Cluster | undefined;
let own: ControlPlane | undefined;
/** Planes that this worker has finished with, and wiped. They end when it does. */
const spares: { plane: ControlPlane; bare: Contents }[] = [];

/** The plane of the enclosing `useOwnPlane`, or else the shared one. */
export function cluster(): Cluster {
  if (own) return own;
  const directory = process.env.KUBECTL_LEASE_TEST_PLANE;
  if (!directory) throw new Error('no control plane is running: unit tests have none');
  return (shared ??= new Cluster(directory));
}

export async function startPlane(options?: PlaneOptions) {
  // Most test files start none, and need not load the code that does.
  const { ControlPlane } = await import('../../scripts/control-plane/control-plane.js');
  return ControlPlane.start(options);
}

/**
 * Gives the enclosing `describe` a control plane that it may disrupt. It is bare unless `install`
 * is set, though an earlier `describe` may have used it. The fields of the result are filled in
 * before the first test.
 */
export function useOwnPlane(options: PlaneOptions & { install?: boolean; flags?: string[] } = {}) {
  const { install: installs, flags, ...planeOptions } = options;
  const isStock = Object.keys(planeOptions).length === 0;
  const handle = {} as { plane: ControlPlane; server: Replica };
  let bare: Contents | undefined;
  before('find a control plane', async function () {
    this.timeout(240_000);
    const used = isStock ? spares.pop() : undefined;
    own = handle.plane = used?.plane ?? (await startPlane(planeOptions));
    bare = used?.bare ?? (await contentsOf(own));
    if (installs) handle.server = await install(own, { flags });
  });
  after('give back the control plane', async () => {
    own = undefined;
    const { plane } = handle;
    if (isStock && bare && (await wipe(plane, bare))) spares.push({ plane, bare });
    else await plane?.stop();
  });
  return handle;
}
