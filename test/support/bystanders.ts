// One of each kind of client that must outlast a fault, for tests that strike them all at once.

import { createRequire } from 'node:module';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { expect } from 'chai';
import { projectPath } from '../../scripts/control-plane/project.js';
import { sleep, until } from '../../scripts/control-plane/until.js';
import { TICKET_LABEL } from '../../shared/lease/labels.js';
import type * as Library from '../../shared/library/index.js';
import { afterTest } from './cleanup.js';
import { startLease } from './commands.js';
import { leases, makeLease, microTime } from './objects.js';
import { succeed } from './process.js';

export interface Bystander {
  /** Fails unless the client is still at work, and notices a change that is made now. */
  goesOn(): Promise<unknown>;
}

function throughLibrary(kubeconfig: string, name: string) {
  const library: typeof Library = createRequire(import.meta.url)(projectPath('dist/library.cjs'));
  const kubeConfig = new KubeConfig();
  kubeConfig.loadFromFile(kubeconfig);
  const stop = new AbortController();
  afterTest(() => stop.abort());
  return { library, options: { name, kubeConfig, signal: stop.signal } };
}

function hold(name: string) {
  const spec = { holderIdentity: 'bob', leaseDurationSeconds: 600, renewTime: microTime() };
  return makeLease(name, spec);
}

const free = (name: string) => leases().patch(name, { spec: { holderIdentity: '' } });

async function isQueued(name: string) {
  const { items } = await leases().list({ labelSelector: TICKET_LABEL });
  return items.some(({ metadata }) => metadata.name.startsWith(name));
}

async function untilRenewed(name: string) {
  const renewTime = async () => (await leases().get(name)).spec?.renewTime;
  const before = await until(renewTime);
  await until(async () => (await renewTime()) !== before, { what: `a renewal of ${name}` });
}

async function waiter(args: string, kubeconfig: string, name: string) {
  await hold(name);
  const command = startLease(args, { kubeconfig });
  await command.waitFor('Waiting');
  return {
    async goesOn() {
      expect(command.running, command.stderr).to.equal(true);
      await free(name);
      await succeed(command.exited);
    },
  };
}

type Start = (kubeconfig: string, name: string) => Promise<Bystander>;

/** These wait for a change to the Lease `name`. */
export const WATCHERS = {
  run: (kubeconfig, name) => waiter(`run ${name} -- true`, kubeconfig, name),
  acquire: (kubeconfig, name) => waiter(`acquire ${name} --timeout 5m`, kubeconfig, name),
  wait: (kubeconfig, name) => waiter(`wait ${name} --for free --timeout 5m`, kubeconfig, name),
  async list(kubeconfig, name) {
    await hold(name);
    const command = startLease('list -w', { kubeconfig });
    await command.waitFor(name);
    return {
      async goesOn() {
        await leases().patch(name, { spec: { holderIdentity: `next-of-${name}` } });
        await command.waitFor(`next-of-${name}`);
      },
    };
  },
  async withLock(kubeconfig, name) {
    await hold(name);
    const { library, options } = throughLibrary(kubeconfig, name);
    const outcome = library.withLock(options, () => 'ran').catch(String);
    await until(() => isQueued(name));
    return {
      async goesOn() {
        await free(name);
        expect(await outcome).to.equal('ran');
      },
    };
  },
} satisfies Record<string, Start>;

/** These keep the Lease `name` alive. */
const RENEWERS = {
  async heartbeat(kubeconfig, name) {
    const command = startLease(`heartbeat ${name} --ttl 3s`, { kubeconfig });
    await command.waitFor('Renewing');
    return { goesOn: () => untilRenewed(name) };
  },
  async keepHeartbeat(kubeconfig, name) {
    const { library, options } = throughLibrary(kubeconfig, name);
    // If it fails, the renewals end.
    library
      .keepHeartbeat({ ...options, ttlSeconds: 3 }, ({ signal }) => sleep(Infinity, signal))
      .catch(() => undefined);
    await untilRenewed(name);
    return { goesOn: () => untilRenewed(name) };
  },
} satisfies Record<string, Start>;

export const BYSTANDERS = { ...WATCHERS, ...RENEWERS };
