// `npm start`: the product at work on a real local control plane. `--stay` leaves that running.

import { setTimeout as delay } from 'node:timers/promises';
import { messageOf } from '../shared/kube/errors.js';
import { ControlPlane } from './control-plane/control-plane.js';
import { install } from './control-plane/installation.js';
import { findTools } from './control-plane/tools.js';
import { showDependents, showHeartbeat, showLock, showNamespace } from './demo/scenes.js';
import { Stage } from './demo/stage.js';

const USAGE = 'usage: npm start [-- --stay]';
const PROGRESS_EVERY_MS = 5000;
const say = (line: string): void => console.log(line);

/** Says now and then that `work` is still going on. */
async function patiently<T>(work: Promise<T>): Promise<T> {
  const startMs = performance.now();
  const timer = setInterval(() => {
    say(`  still working (${Math.round((performance.now() - startMs) / 1000)}s)`);
  }, PROGRESS_EVERY_MS);
  return work.finally(() => clearInterval(timer));
}

async function stay(plane: ControlPlane): Promise<never> {
  say(`
The control plane is still running. In another terminal:

  export KUBECONFIG='${plane.kubeconfig}'
  export PATH='${plane.tools}':"$PATH"
  kubectl lease --help

It has no node, so pods stay Pending. Ctrl-C here stops it and removes its files.`);
  for (;;) await delay(2 ** 31 - 1);
}

async function demo(staying: boolean): Promise<void> {
  const tools = await patiently(findTools({ report: say }));
  say('Starting etcd, kube-apiserver and kube-controller-manager on loopback');
  say(
    'Leaving out a kubelet, which needs root: pods stay Pending, and the server is a local process',
  );
  const plane = await patiently(ControlPlane.start({ tools }));
  try {
    say('Applying manifests/ and starting the server under its service account');
    await patiently(install(plane));
    const stage = new Stage(plane, say);
    await showHeartbeat(stage);
    await showDependents(stage);
    await showNamespace(stage);
    await showLock(stage);
    if (staying) await stay(plane);
    say('\nDone. To keep the control plane and try it yourself: npm start -- --stay');
  } finally {
    await plane.stop();
  }
}

// No signal needs a handler: every process and file has a lifeline.
const args = process.argv.slice(2);
if (args.some((word) => word !== '--stay')) {
  console.error(USAGE);
  process.exitCode = 2;
} else {
  await demo(args.includes('--stay')).catch((error: unknown) => {
    console.error(`The demo failed: ${messageOf(error)}`);
    // A command that is still running would keep us here.
    process.exit(1);
  });
}
