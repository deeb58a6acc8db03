import { randomBytes } from 'node:crypto';
import { kubectl, lease, startLease, succeed, type CommandOptions } from '../../support/index.js';

/** A live client whose Lease owns a Secret. Returns a check that the Secret is still there. */
export async function startEnvironment(ttlSeconds: number, options?: CommandOptions) {
  const name = `env-${randomBytes(3).toString('hex')}`;
  await succeed(kubectl(`create secret generic ${name}`, options));
  await startLease(`heartbeat ${name} --ttl ${ttlSeconds}s`, options).waitFor('Renewing');
  await succeed(lease(`adopt ${name} secret/${name}`, options));
  return () => succeed(kubectl(`get secret/${name} lease/${name}`, options));
}
