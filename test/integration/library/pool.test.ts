import { createSecureServer, constants, type ServerHttp2Stream } from 'node:http2';
import { expect } from 'chai';
import type { Connection } from '../../../shared/kube/config/connection.js';
import { KubeClient } from '../../../shared/kube/client.js';
import { Transport } from '../../../shared/kube/http/transport.js';
import { whoAmI } from '../../../shared/kube/reviews.js';
import {
  admin,
  afterTest,
  cluster,
  sleep,
  startCommand,
  until,
  useNamespace,
} from '../../support/index.js';
import { listen, startBalancer, startGateway, startSocks, startTunnel } from '../plugin/relays.js';

const VERSION = { method: 'GET', path: '/version', once: true } as const;

const using = (credentials: { headers: Record<string, string>; cert?: string; key?: string }) => ({
  credentials: { get: async () => credentials, invalidate: () => undefined },
});

function connect(address: string, changes: Partial<Connection> = {}) {
  const server = new URL(`https://${address}`);
  const transport = new Transport({ ...admin().transport.connection, server, ...changes });
  afterTest(() => transport.close());
  return transport;
}

const openIn = (sockets) => [...sockets].filter(({ closed }) => !closed).length;
const times = <T>(length: number, make: () => T) => Array.from({ length }, make);

async function startRelayed(hangs?: (index: number) => boolean) {
  const { address, sockets, hangOpen } = await startBalancer(hangs);
  const open = (changes?: Partial<Connection>) => connect(address, changes);
  return { open, address, sockets, hangOpen, countOpen: () => openIn(sockets) };
}

/** An HTTP/2 server, for what the API server cannot be made to do at will. */
async function startScripted(serve: (stream: ServerHttp2Stream, index: number) => void) {
  const identity = { cert: cluster().read('serving.crt'), key: cluster().read('serving.key') };
  let count = 0;
  const server = createSecureServer(identity).on('stream', (stream) =>
    serve(stream.on('error', () => undefined).resume(), count++),
  );
  const { address, sockets } = await listen(server);
  return { transport: connect(address), sockets };
}

function answer(stream: ServerHttp2Stream) {
  if (stream.destroyed) return;
  stream.respond();
  stream.end('ok');
}

/** Resolves once the server has sent the first event, with how the watch will end. */
function watch(transport: Transport) {
  const path = '/api/v1/namespaces';
  const query = { watch: 'true', resourceVersion: 0, fieldSelector: 'metadata.name=default' };
  return new Promise<{ ended: Promise<unknown> }>((resolve) => {
    const onChunk = () => resolve({ ended });
    const ended = transport.send({ method: 'GET', path, query, onChunk }).catch((error) => error);
  });
}

describe("the connections of a process's transports", () => {
  useNamespace();

  it('are shared, and are closed with the last transport', async () => {
    const { open, sockets, countOpen } = await startRelayed();
    const [first, second] = [open(), open()];
    await first.send(VERSION);
    const dialled = sockets.size;
    await second.send(VERSION);
    first.close();
    first.close();
    await second.send(VERSION);
    expect(sockets.size).to.equal(dialled);
    second.close();
    await until(() => countOpen() === 0);
  });

  it("never lend one caller another's identity", async () => {
    const { open } = await startRelayed();
    const names = [];
    for (const name of ['alice', 'bob'] as const) {
      const certificate = await cluster().issueCertificate({ name: `${name}-by-certificate` });
      const headers = { Authorization: `Bearer ${cluster().tokens[name]}` };
      names.push(await whoAmI(new KubeClient(open(using({ headers: {}, ...certificate })))));
      names.push(await whoAmI(new KubeClient(open(using({ headers })))));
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

  it('carry concurrent first requests and watches on one, also through a proxy', async () => {
    const proxies = { http: await startTunnel(), socks5: await startSocks() };
    for (const [scheme, proxy] of [[], ...Object.entries(proxies)]) {
      const relay = await startRelayed();
      const transport = relay.open({ proxy: proxy && new URL(`${scheme}://${proxy.address}`) });
      await Promise.all(times(20, () => [transport.send(VERSION), watch(transport)]).flat());
      // On a busy machine a slow dial is raced, and the loser closed.
      await until(() => openIn((proxy ?? relay).sockets) === 1);
      expect((proxy ?? relay).sockets.size).to.be.below(10);
    }
  });

  it('keep room for requests beside more watches than one can carry', async () => {
    const { open, sockets, countOpen } = await startRelayed();
    const transport = open();
    await Promise.all(times(200, () => watch(transport)));
    await until(() => countOpen() >= 3);
    const before = sockets.size;
    await Promise.all(times(20, () => transport.send(VERSION)));
    expect(sockets.size).to.equal(before);
  });

  it('are not taken from requests by a watch in HTTP/1.1', async () => {
    const { address, sockets } = await startGateway();
    const transport = connect(address, { server: new URL(`http://${address}`) });
    await transport.send(VERSION);
    const [warm] = sockets;
    const before = warm.bytesRead;
    await new Promise((onChunk) => transport.send({ ...VERSION, onChunk }).catch(onChunk));
    expect(warm.bytesRead).to.equal(before);
  });

  it('are dialled again while the dials before hang, which are then closed', async () => {
    const { open, countOpen } = await startRelayed((index) => index < 3);
    expect(await open().send({ ...VERSION, timeoutMs: 5000 })).to.contain('gitVersion');
    await until(() => countOpen() === 1);
  });

  it('are dialled sparingly while the server hangs, and nothing counts as sent', async () => {
    const { open, sockets, countOpen } = await startRelayed(() => true);
    const transport = open();
    const send = () => transport.send({ ...VERSION, timeoutMs: 1000 }).catch(({ sent }) => sent);
    expect(await Promise.all(times(200, send))).to.eql(times(200, () => false));
    expect(sockets.size).to.be.within(1, 6);
    await until(() => countOpen() === 0);
  });

  it('are all avoided once one has died without a sign, and their watches end', async () => {
    const { open, hangOpen } = await startRelayed();
    const transport = open();
    const watches = await Promise.all(times(100, () => watch(transport)));
    hangOpen();
    const first = transport.send({ ...VERSION, timeoutMs: 500 }).catch(({ sent }) => sent);
    expect(await first).to.equal(true);
    await sleep(100);
    expect(await transport.send({ ...VERSION, timeoutMs: 5000 })).to.contain('gitVersion');
    for (const { ended } of watches) expect(String(await ended)).to.include('gone silent');
  });

  it('are not multiplied by a server that is merely slow', async () => {
    const { transport, sockets } = await startScripted((stream) => setTimeout(answer, 600, stream));
    const replies = [];
    for (let count = 0; count < 40; count++)
      replies.push(await sleep(50).then(() => [transport.send(VERSION)]));
    expect(await Promise.all(replies.flat())).to.eql(times(40, () => 'ok'));
    expect(sockets.size).to.be.below(8);
  });

  it('are replaced after a GOAWAY, while the request under way is answered', async () => {
    const streams: ServerHttp2Stream[] = [];
    const { transport } = await startScripted((stream, index) => {
      streams.push(stream);
      if (index === 1) stream.session!.goaway();
      if (index === 2) answer(streams[0]);
      if (index > 0) answer(stream);
    });
    const first = transport.send(VERSION);
    await until(() => streams.length);
    const { session } = streams[0];
    await transport.send(VERSION);
    await transport.send(VERSION);
    expect(await first).to.equal('ok');
    await until(() => session!.destroyed);
  });

  it('let a write be repeated if its stream was refused, and not if it was reset', async () => {
    const codes = [constants.NGHTTP2_REFUSED_STREAM, 0, constants.NGHTTP2_INTERNAL_ERROR];
    const { transport } = await startScripted((stream, index) =>
      codes[index] ? stream.close(codes[index]) : answer(stream),
    );
    const write = () => new KubeClient(transport).send({ method: 'PUT', path: '/', body: {} });
    expect(await write()).to.equal('ok');
    expect(await write().catch((error) => error)).to.include({ sent: true });
  });

  for (const code of [constants.NGHTTP2_NO_ERROR, constants.NGHTTP2_ENHANCE_YOUR_CALM]) {
    it(`send again, with no error, even a single attempt that a GOAWAY with code ${code} left out`, async () => {
      const { transport } = await startScripted((stream, index) =>
        index === 1 ? stream.session!.goaway(code, stream.id! - 2) : answer(stream),
      );
      await transport.send(VERSION);
      expect(await transport.send({ ...VERSION, method: 'DELETE' })).to.equal('ok');
    });
  }

  it('give up on a server that refuses every stream', async () => {
    const { transport } = await startScripted((stream) =>
      stream.close(constants.NGHTTP2_REFUSED_STREAM),
    );
    const error = await transport.send(VERSION).catch((error) => error);
    expect(error).to.include({ sent: false });
    expect(error.message).to.contain('refused the request');
  });

  it('never pass off half a reply as the whole', async () => {
    const { transport, sockets } = await startScripted((stream) => {
      stream.respond();
      stream.write('half', () => setTimeout(() => sockets.forEach((each) => each.destroy()), 50));
    });
    expect(await transport.send(VERSION).catch((error) => error)).to.include({ sent: true });
  });

  it('refuse a header that HTTP/2 would drop', async () => {
    const { open } = await startRelayed();
    const transport = open(using({ headers: { 'Impersonate-User': 'a\nb' } }));
    expect(await transport.send(VERSION).catch(String)).to.include('Invalid character');
  });

  it('keep no process alive', async () => {
    const module = (name: string) =>
      JSON.stringify(import.meta.resolve(`../../../shared/kube/${name}.ts`));
    const script = `
      const { Transport } = await import(${module('http/transport')});
      const { resolveConnection } = await import(${module('config/context')});
      const transport = new Transport(resolveConnection({}, process.env));
      console.log(await transport.send({ method: 'GET', path: '/version' }));`;
    const flags = ['--import', import.meta.resolve('tsx'), '--input-type=module', '-e', script];
    expect((await startCommand(process.execPath, flags).exited).stdout).to.include('gitVersion');
  });
});
