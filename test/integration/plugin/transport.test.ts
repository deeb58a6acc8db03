import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { resolveConnection } from '../../../shared/kube/config/context.js';
import { Transport } from '../../../shared/kube/http/transport.js';
import { Client } from '../../../shared/store/client.js';
import {
  afterTest,
  cluster,
  leases,
  makeLease,
  namespace,
  sleep,
  startLease,
  startProxy,
  tempDirectory,
  until,
  useNamespace,
  type Seen,
} from '../../support/index.js';
import { startTcpRelay } from './relays.js';
import { exits, leaseNames, makeLive, renew, renewals, rowsOf } from './scenery.js';

const all = () => true;
const isList = ({ path, watch, write, query }: Seen) =>
  path.endsWith('/leases') && !watch && !write && query.get('limit') !== '1';

describe('the transport', () => {
  useNamespace({ user: 'alice' });

  it('waits as long as Retry-After says after a 429, for a read or a write', async () => {
    const proxy = await startProxy();
    const headers = { 'retry-after': '1' };
    proxy.answer(({ write }) => !write, 429, { headers }).times(1);
    proxy.answer(({ write }) => write, 429, { headers }).times(1);
    await exits(0, 'create a', proxy);
    const [read, reread, write, rewrite] = proxy.requests;
    expect(proxy.requests.map(({ status }) => status)).to.eql([429, 404, 429, 201]);
    expect(reread!.atMs - read!.atMs).to.be.at.least(990);
    expect(rewrite!.atMs - write!.atMs).to.be.at.least(990);
  });

  it('gives up on endless 429s, after 11 attempts or at the deadline', async () => {
    const proxy = await startProxy();
    proxy.answer(all, 429, { headers: { 'retry-after': '0' } }).times(11);
    proxy.answer(all, 429, { headers: { 'retry-after': '3600' } });
    expect((await exits(1, 'list', proxy)).stderr).to.equal('error: injected 429\n');
    expect(proxy.requests).to.have.length(11);
    await exits(1, 'list --request-timeout 2s', proxy);
    expect(proxy.requests.length - 11).to.be.within(2, 6);
  });

  it('ends a request at --request-timeout', async () => {
    const proxy = await startProxy();
    proxy.stall();
    const { stderr } = await exits(1, 'list --request-timeout 500ms', proxy);
    expect(stderr).to.equal(`error: ${proxy.url} did not answer within 0.5s\n`);
  });

  it('names the whole timeout when a starved process tries again too late', async () => {
    const proxy = await startProxy();
    proxy.answer(all, 429, { headers: { 'retry-after': '1' } }).times(1);
    proxy.stall();
    const starved = startLease('list --request-timeout 2s -v=6', proxy);
    await starved.waitFor(' 429 ');
    await sleep(50);
    starved.kill('SIGSTOP');
    await sleep(2100);
    starved.kill('SIGCONT');
    expect((await starved.exited).stderr).to.contain(`${proxy.url} did not answer within 2s\n`);
  });

  it('reads before it repeats a write whose reply was lost', async () => {
    const proxy = await startProxy();
    proxy.dropReply(({ write }) => write).times(1);
    await exits(0, 'create a', proxy);
    expect(proxy.requests.map(({ method }) => method)).to.eql(['GET', 'POST', 'GET', 'PUT']);
  });

  it("does not take a load balancer's page for an answer", async () => {
    const proxy = await startProxy();
    for (const status of [200, 404, 502]) {
      const rule = proxy.answer(all, status, { body: '<html>\n<h1>Oops</h1>\n</html>' });
      const { stderr } = await exits(1, 'wait a --for deleted', proxy);
      expect(stderr).to.match(/^error: .*(Oops|is it a Kubernetes API server).*\n$/);
      rule.release();
    }
  });

  it('fetches a long list in pages, and loses nothing', async () => {
    for (let batch = 0; batch < 26; batch++) {
      await Promise.all(
        Array.from({ length: 20 }, (_, index) =>
          makeLease(
            `a-${batch}-${index}`,
            {},
            { labels: { 'kubectl-lease.io/pod-backed': 'false' } },
          ),
        ),
      );
    }
    const proxy = await startProxy();
    const { stdout } = await exits(0, 'list', proxy);
    expect(Object.keys(rowsOf(stdout)))
      .to.have.length(520)
      .and.eql(await leaseNames());
    expect(proxy.requests.map(({ query }) => query.has('continue'))).to.eql([false, true]);
    await cluster().client.send({ method: 'DELETE', path: leases().path() });
  });

  it('sends all its renewals over one connection', async () => {
    const { address, sockets } = await startTcpRelay();
    startLease(`heartbeat a --interval 100ms --server https://${address}`);
    await renewals('a', 5);
    expect(sockets.size).to.equal(1);
  });

  for (const source of ['a token file', 'an exec plugin']) {
    it(`reloads ${source} after a 401, and goes on renewing`, async () => {
      const proxy = await startProxy();
      const { tokens, caFile } = cluster();
      const folder = tempDirectory();
      const [file, kubeconfig] = [join(folder, 'login'), join(folder, 'config')];
      const apiVersion = 'client.authentication.k8s.io/v1';
      const exec = { apiVersion, command: 'cat', args: [file], interactiveMode: 'Never' };
      const isFile = source === 'a token file';
      const issue = (token: string) =>
        writeFileSync(file, isFile ? token : JSON.stringify({ apiVersion, status: { token } }));
      const user = isFile ? { tokenFile: file } : { exec };
      writeFileSync(kubeconfig, JSON.stringify({ users: [{ name: 'me', user }] }));
      issue(tokens.alice);
      const where = `-s ${proxy.url} --certificate-authority ${caFile} -n ${namespace()}`;
      const beating = startLease(`heartbeat a --interval 100ms --user me ${where}`, { kubeconfig });
      await renewals('a');
      issue(tokens.bob);
      const revoked = proxy.answer(
        ({ headers }) => headers.authorization?.endsWith(tokens.alice),
        401,
      );
      await until(() => revoked.caught.length);
      await renewals('a', 2);
      expect(revoked.caught).to.have.length(1);
      expect(beating.stderr).not.to.include('Warning');
    });
  }
});

describe('the watch loop', () => {
  useNamespace({ user: 'alice' });

  async function startWatching() {
    const proxy = await startProxy();
    const watcher = startLease('list -w', proxy);
    await until(() => proxy.openWatches().length);
    return { proxy, watcher };
  }

  it('never takes a silent watch for a silent holder', async () => {
    const { proxy, watcher } = await startWatching();
    await makeLive('a', { leaseDurationSeconds: 4 });
    await watcher.waitFor('Live');
    proxy.silenceOpenWatches();
    await makeLive('missed');
    while (!watcher.stdout.includes('missed')) await renew('a').then(() => sleep(200));
    expect(watcher.stdout).not.to.include('Expired');
  });

  it('replaces a watch that stays open and silent past its time', async () => {
    const proxy = await startProxy();
    const transport = new Transport(resolveConnection({ kubeconfig: proxy.kubeconfig }, {}));
    const watching = new AbortController();
    afterTest(() => watching.abort());
    const seen: unknown[] = [];
    const onChange = (key: string) => seen.push(key);
    const informer = new Client(transport)
      .leases(namespace())
      .informer({ name: 'a', watchSeconds: 1, onChange });
    void informer.run(watching.signal);
    await until(() => proxy.silenceOpenWatches());
    await makeLive('a');
    await until(() => seen.length > 0);
    expect(seen).to.eql([`${namespace()}/a`]);
  });

  it('lists again after a 410 in the stream, and reports what it missed', async () => {
    const gone = await makeLive('gone');
    await makeLive('same');
    const { proxy, watcher } = await startWatching();
    const relist = proxy.hold(isList);
    proxy.injectWatchEvent({ type: 'ERROR', object: { kind: 'Status', code: 410 } });
    proxy.silenceOpenWatches();
    await until(() => relist.caught.length);
    await leases().delete(gone);
    await makeLive('new');
    relist.release();
    await watcher.waitFor(/gone +Deleted/);
    expect(watcher.stdout.match(/^[a-z]+/gm)).to.eql(['gone', 'same', 'new', 'gone']);
    expect(watcher.stderr).to.equal('');
  });

  it('backs off while the watch drops again and again, and then resumes it', async () => {
    const { proxy, watcher } = await startWatching();
    const drops = proxy.answer(({ watch }) => watch, 200, { body: '' }).times(4);
    proxy.cutConnections();
    await makeLive('during');
    await watcher.waitFor('during');
    await until(() => drops.caught.length === 4 && proxy.openWatches().length);
    const [first, , , last] = drops.caught;
    expect(last!.atMs - first!.atMs).to.be.at.least(200 + 400 + 800 - 10);
    const listsBefore = proxy.requests.filter(isList).filter(({ atMs }) => atMs < first!.atMs);
    expect(listsBefore).to.have.length(1);
  });
});
