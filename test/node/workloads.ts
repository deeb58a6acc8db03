import { makePod, pods, until } from '../support/index.js';

/** Starts a pod with one container, and waits until it runs. */
export async function runPod(name: string, container: object, metadata = {}) {
  const containers = [{ name: 'main', ...container }];
  await makePod(name, metadata, { containers, terminationGracePeriodSeconds: 1 });
  await until(async () => (await pods().get(name)).status?.phase === 'Running');
  return pods().get(name);
}
