// The files of a control plane, and the flags that tell an API server about them.

import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createAuthority, issue } from './authority.js';
import { Cluster, USERS, type Address } from './cluster.js';
import { projectPath } from './project.js';
import type { Tools } from './tools.js';

export async function layOut(
  directory: string,
  tools: Tools,
  { server, etcdUrl }: Omit<Address, 'tokens'>,
): Promise<Cluster> {
  const write = (name: string, text: string): void =>
    writeFileSync(join(directory, name), text, { mode: 0o600 });
  const newToken = (): string => randomBytes(16).toString('hex');
  const tokens = { admin: newToken(), alice: newToken(), bob: newToken() };
  const rows = USERS.map(
    (user) => `${tokens[user]},${user},${user},${user === 'admin' ? 'system:masters' : 'users'}\n`,
  );
  write('tokens.csv', rows.join(''));
  write('address.json', JSON.stringify({ server, etcdUrl, tokens } satisfies Address));

  const authority = await createAuthority();
  const hosts = [new URL(server).hostname, 'localhost', 'kubernetes', 'kubernetes.default.svc'];
  const serving = await issue(authority, { name: 'kube-apiserver', hosts });
  write('ca.crt', authority.cert);
  write('ca.key', authority.key);
  write('serving.crt', serving.cert);
  write('serving.key', serving.key);
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  write('accounts.key', privateKey.export({ type: 'sec1', format: 'pem' }).toString());

  const cluster = new Cluster(directory);
  mkdirSync(cluster.tools);
  const programs = { ...tools, 'kubectl-lease': projectPath('dist/kubectl-lease.cjs') };
  for (const [name, path] of Object.entries(programs)) symlinkSync(path, join(cluster.tools, name));
  cluster.writeKubeconfig({ path: cluster.kubeconfig });
  return cluster;
}

export function apiServerFlags(cluster: Cluster, url = cluster.server): string[] {
  const { hostname, port } = new URL(url);
  return [
    `--etcd-servers=${cluster.etcdUrl}`,
    `--bind-address=${hostname}`,
    `--advertise-address=${hostname}`,
    `--secure-port=${port || 443}`,
    `--tls-cert-file=${cluster.file('serving.crt')}`,
    `--tls-private-key-file=${cluster.file('serving.key')}`,
    `--client-ca-file=${cluster.caFile}`,
    `--token-auth-file=${cluster.file('tokens.csv')}`,
    '--authorization-mode=RBAC',
    '--enable-admission-plugins=OwnerReferencesPermissionEnforcement',
    `--service-account-key-file=${cluster.file('accounts.key')}`,
    `--service-account-signing-key-file=${cluster.file('accounts.key')}`,
    '--service-account-issuer=https://kubernetes.default.svc',
    // Without this, open watches hold up a graceful stop for a minute.
    '--shutdown-watch-termination-grace-period=1s',
  ];
}
