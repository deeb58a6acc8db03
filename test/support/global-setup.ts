// Starts the control plane that the test files share. Workers find it through the environment.

import { ControlPlane } from '../../scripts/control-plane/control-plane.js';
import { install } from '../../scripts/control-plane/installation.js';
import { findHelm, findTools } from '../../scripts/control-plane/tools.js';

let plane: ControlPlane | undefined;

export async function mochaGlobalSetup() {
  if (process.env.KUBECTL_LEASE_TEST_PLANE) return;
  plane = await ControlPlane.start({ tools: { ...(await findTools()), ...(await findHelm()) } });
  try {
    // Every test kills its clients as it ends. To the brake that is a mass expiry, and it would hold
    // the pods of other tests. The tests of the brake have a plane of their own.
    await install(plane, { flags: ['--mass-expiry-hold=0'] });
  } catch (error) {
    await plane.stop();
    throw error;
  }
  process.env.KUBECTL_LEASE_TEST_PLANE = plane.directory;
}

export async function mochaGlobalTeardown() {
  await plane?.stop();
}
