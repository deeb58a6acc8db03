// The installed server, as an operator sees it.

import { cluster, projectPath, until } from '../support/index.js';

export const MANIFESTS = projectPath('manifests');
export const DEPLOYMENT = 'deployment/kubectl-lease';

/** kubectl in the server's namespace. */
export const operator = (...args: string[]) => cluster().kubectl(['-n', 'kubectl-lease', ...args]);
export const apply = () => cluster().kubectl(['apply', '-k', MANIFESTS]);

export async function replicas() {
  return (await cluster().client.wholePods('kubectl-lease').list({})).items;
}

/** Also waits for the old replicas to be gone, which `rollout status` doesn't. */
export async function untilRolledOut() {
  try {
    await operator('rollout', 'status', DEPLOYMENT, '--timeout=90s');
  } catch (cause) {
    const events = await operator('get', 'events');
    const logs = await operator('logs', DEPLOYMENT, '--tail=20').catch(String);
    throw new Error(`the Deployment did not become ready:\n${events}${logs}`, { cause });
  }
  await until(async () => (await replicas()).length === 2, { timeoutMs: 60_000 });
}
