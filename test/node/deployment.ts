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

/** The kind, namespace and name of everything in the cluster. */
export async function everyObject() {
  const kinds = await cluster().kubectl(['api-resources', '--verbs=list', '--output=name']);
  // Events are history, and expire by themselves.
  const lasting = kinds.match(/^(?!events|componentstatuses).+/gm)!;
  const columns = 'custom-columns=:.kind,:.metadata.namespace,:.metadata.name';
  const table = await cluster().kubectl(['get', lasting.join(), '-A', '-o', columns]);
  return table.trim().replace(/ +/g, ' ').split('\n');
}
