// Starts the control plane that the test files share. Workers find it through the environment.

import { ControlPlane } from '../../scripts/control-plane/control-plane.js';
import { install } from '../../scripts/control-plane/installation.js';
import { findHelm, findTools } from '../../scripts/control-plane/tools.js';

let plane: ControlPlane | undefined;

export async function mochaGlobalSetup() {
  if (process.env.KUBECTL_LEASE_TEST_PLANE) return;
  plane = await ControlPlane.start({ tools: { ...(await findTools()), ...(await findHelm()) } });
  try {
    await install(plane);
  } catch (error) {
    await plane.stop();
    throw error;
  }
  process.env.KUBECTL_LEASE_TEST_PLANE = plane.directory;
}

export async function mochaGlobalTeardown() {
  await plane?.stop();
}
