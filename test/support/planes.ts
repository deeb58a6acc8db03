import { Cluster } from '../../scripts/control-plane/cluster.js';
import type { ControlPlane, PlaneOptions } from '../../scripts/control-plane/control-plane.js';
import { install, type Replica } from '../../scripts/control-plane/installation.js';

let shared: Cluster | undefined;
let own: ControlPlane | undefined;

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
 * is set. The fields of the result are filled in before the first test.
 */
export function useOwnPlane(options: PlaneOptions & { install?: boolean; flags?: string[] } = {}) {
  const handle = {} as { plane: ControlPlane; server: Replica };
  before('start a control plane', async function () {
    this.timeout(240_000);
    own = handle.plane = await startPlane(options);
    if (options.install) handle.server = await install(own, { flags: options.flags });
  });
  after('stop the control plane', async () => {
    own = undefined;
    await handle.plane?.stop();
  });
  return handle;
}
