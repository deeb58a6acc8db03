import { expect } from 'chai';
import { BYSTANDERS, WATCHERS } from '../support/bystanders.js';
import {
  afterTest,
  leases,
  makeLease,
  startLease,
  startProxy,
  succeed,
  until,
  useNamespace,
  type FaultProxy,
  type Seen,
} from '../support/index.js';
import { startHolder, untilQueued } from '../integration/lock/holders.js';
import { asCarol, exits } from '../integration/plugin/scenery.js';

const isWatch = ({ watch }: Seen) => watch;

describe('a fault that will pass', () => {
  useNamespace();

  const restarts = {
    'that cut their connections': (proxy: FaultProxy) => proxy.cutConnections(),
    'behind a proxy that kept their connections': () => undefined,
  };
  for (const [which, restart] of Object.entries(restarts)) {
    it(`ends no command or library call: the 403s after a restart ${which}`, async () => {
      const all = Object.entries(BYSTANDERS).map(async ([kind, start]) => {
        const proxy = await startProxy();
        const bystander = await start(proxy.kubeconfig, kind.toLowerCase());
        const starting = proxy.answer(() => true, 403);
        restart(proxy);
        const what = `${kind} to go on asking`;
        await until(() => starting.caught.at(-1)!.atMs - starting.caught[0].atMs > 2000, { what });
        starting.release();
        await bystander.goesOn();
      });
      await Promise.all(all);
    });
  }

  // None of these has a time limit, so one that took the 403 for a restart would not end.
  const lacks = [
    ['get list watch create', 'run x -- true', 'update'],
    ['get list watch create', 'acquire x --timeout 1h', 'update'],
    ['get list watch create', 'heartbeat x', 'update'],
    ['get list watch update', 'run new -- true', 'create'],
    ['create', 'wait x --for live --timeout 1h', 'get'],
    ['get', 'list -w', 'list'],
  ];
  for (const [verbs, command, verb] of lacks) {
    it(`is not assumed when \`${command}\` really may not ${verb}`, async () => {
      await makeLease('x');
      const [proxy, carol] = [await startProxy(), await asCarol({ leases: verbs })];
      const { stderr } = await exits(1, command.replace(' ', ` ${carol} `), proxy);
      expect(stderr).to.include(`cannot ${verb} resource "leases"`);
      expect(proxy.requests.filter(({ status }) => status === 403)).to.have.length(1);
    });
  }

  const body = { kind: 'Status', code: 500, message: 'etcdserver: leader changed' };
  const isRead = ({ method, path }: Seen) => method === 'GET' && path.includes('/leases');
  const firstReads = {
    'gets a 500': (proxy: FaultProxy) => proxy.answer(isRead, 500, { body }),
    hangs: (proxy: FaultProxy) => proxy.stall(isRead),
  };
  for (const [fate, strike] of Object.entries(firstReads)) {
    it(`fails no command whose first read ${fate}`, async () => {
      await makeLease('idle');
      const commands = [
        'run a --timeout 20s -- true',
        'run b --no-wait -- true',
        'acquire c',
        'heartbeat d -- true',
        'wait idle --for free',
        'describe idle',
        'list',
      ];
      const all = commands.map(async (command) => {
        const proxy = await startProxy();
        const rule = strike(proxy).times(1);
        await exits(0, command, proxy);
        expect(rule.caught, command).to.have.length(1);
      });
      await Promise.all(all);
    });
  }
});

describe('a watch that brings no news', () => {
  useNamespace();

  /** Well short of the 30 s after which a watch ends and is opened again. */
  const SOON_MS = 15_000;
  const faults = {
    'held back, as nginx does': (proxy: FaultProxy) => proxy.holdReply(isWatch),
    'open and silent'(proxy: FaultProxy) {
      const timer = setInterval(() => proxy.silenceOpenWatches(), 5);
      afterTest(() => clearInterval(timer));
    },
    forbidden: (proxy: FaultProxy) => proxy.answer(isWatch, 403),
    'refused by a gateway': (proxy: FaultProxy) => proxy.answer(isWatch, 502, { body: 'no' }),
  };
  for (const [fate, strike] of Object.entries(faults)) {
    it(`only slows those who wait, when it is ${fate}`, async () => {
      const all = Object.entries(WATCHERS).map(async ([kind, start]) => {
        const proxy = await startProxy();
        strike(proxy);
        const watcher = await start(proxy.kubeconfig, kind.toLowerCase());
        await until(() => proxy.requests.some(isWatch));
        const changedMs = performance.now();
        await watcher.goesOn();
        expect(performance.now() - changedMs, kind).to.be.below(SOON_MS);
      });
      await Promise.all(all);
    });
  }

  it('only slows a waiter far back in the queue, who keeps its place', async () => {
    const holder = await startHolder('x');
    const ahead = Array.from({ length: 5 }, () => startLease('run x -- true'));
    await untilQueued(5);
    const proxy = await startProxy();
    const heldBack = proxy.holdReply(isWatch);
    const token = 'run x -- printenv KUBECTL_LEASE_TOKEN';
    const slowed = startLease(token, proxy);
    await until(() => heldBack.caught.length > 0);
    expect(heldBack.caught[0].query.get('fieldSelector')).to.match(/^metadata.name=x./);
    const behind = startLease(token);
    await untilQueued(7);
    await holder.finish();
    await Promise.all(ahead.map(({ exited }) => succeed(exited)));
    await slowed.waitFor(/^\d+$/m, SOON_MS);
    const [first, second] = [await succeed(slowed.exited), await succeed(behind.exited)];
    expect(Number(first)).to.be.below(Number(second));
    expect((await leases().get('x')).spec?.holderIdentity).to.equal('');
  });
});
