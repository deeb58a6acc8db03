import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { expect } from 'chai';
import type { Connection } from '../../../shared/kube/config/connection.js';
import { Transport } from '../../../shared/kube/http/transport.js';
import { whoAmI } from '../../../shared/kube/reviews.js';
import { admin, afterTest, cluster, until, useNamespace } from '../../support/index.js';
import { startTcpRelay } from '../plugin/relays.js';

const VERSION = { method: 'GET', path: '/version', once: true } as const;

const using = (credentials: { headers: Record<string, string>; cert?: string; key?: string }) => ({
  credentials: { get: async () => credentials, invalidate: () => undefined },
});

async function startRelayed() {
  const { address, sockets } = await startTcpRelay();
  const server = new URL(`https://${address}`);
  const open = (changes: Partial<Connection> = {}) => {
    const transport = new Transport({ ...admin().transport.connection, server, ...changes });
    afterTest(() => transport.close());
    return transport;
  };
  return { open, sockets, countOpen: () => [...sockets].filter(({ closed }) => !closed).length };
}

describe("the connections of a process's transports", () => {
  useNamespace();

  it('are shared, and are closed with the last transport', async () => {
    const { open, sockets, countOpen } = await startRelayed();
    const [first, second] = [open(), open()];
    await first.send(VERSION);
    await second.send(VERSION);
    first.close();
    first.close();
    await second.send(VERSION);
    expect(sockets.size).to.equal(1);
    second.close();
    await until(() => countOpen() === 0);
  });

  it("never lend one caller another's identity", async () => {
    const { open } = await startRelayed();
    const names = [];
    for (const name of ['alice', 'bob'] as const) {
      const certificate = await cluster().issueCertificate({ name: `${name}-by-certificate` });
      const headers = { Authorization: `Bearer ${cluster().tokens[name]}` };
      names.push(await whoAmI(open(using({ headers: {}, ...certificate }))));
      names.push(await whoAmI(open(using({ headers }))));
    }
    expect(names).to.deep.equal(['alice-by-certificate', 'alice', 'bob-by-certificate', 'bob']);
  });

  it('are not given to a caller that would not have trusted the server', async () => {
    const { open } = await startRelayed();
    const distrusts = [{ ca: undefined }, { serverName: 'another.invalid' }];
    await open().send(VERSION);
    for (const distrust of distrusts) {
      await open({ ...distrust, insecure: true }).send(VERSION);
      const outcome = await open(distrust).send(VERSION).catch(String);
      expect(outcome).to.match(/unable to connect.*cert/);
    }
  });

  it('are opened one in each turn of the event loop', async () => {
    const { open } = await startRelayed();
    const transport = open();
    let turn = 0;
    let counting = setImmediate(function count() {
      turn++;
      counting = setImmediate(count);
    });
    afterTest(() => clearImmediate(counting));
    const turns: number[] = [];
    const started = ({ request }: { request: { reusedSocket: boolean; path: string } }) => {
      if (request.path === VERSION.path && !request.reusedSocket) turns.push(turn);
    };
    subscribe('http.client.request.start', started as never);
    afterTest(() => unsubscribe('http.client.request.start', started as never));
    await Promise.all(Array.from({ length: 20 }, () => transport.send(VERSION)));
    expect(turns.length).to.be.above(1);
    expect(turns).to.deep.equal([...new Set(turns)]);
  });

  it('are not tried one after another when all have died without a sign', async () => {
    const { open, sockets, countOpen } = await startRelayed();
    const transport = open();
    await Promise.all(Array.from({ length: 20 }, () => transport.send(VERSION)));
    expect(countOpen()).to.be.above(2);
    for (const socket of sockets) socket.unpipe().resume();
    transport.send({ ...VERSION, timeoutMs: Infinity }).catch(() => undefined);
    await until(() => countOpen() === 1);
    expect(await transport.send(VERSION)).to.contain('gitVersion');
  });
});
