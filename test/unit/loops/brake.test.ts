import { setMaxListeners } from 'node:events';
import { expect } from 'chai';
import pino from 'pino';
import {
  CLIENTS_ANNOTATION,
  LEADER_LEASE,
  NO_CLIENTS,
  PAUSE_ALL_LEASE,
  PAUSE_LEASE,
  REAP_LABEL,
} from '../../../shared/lease/labels.js';
import { withMetadata, type Metadata } from '../../../shared/kube/objects.js';
import { blankLease } from '../../../shared/lease/lease.js';
import { resumed } from '../../../shared/reaping/pause.js';
import { reportOf } from '../../../shared/reaping/report.js';
import { stamped } from '../../../shared/subjects/pod/rules/stamp.js';
import { renewed, taken } from '../../../shared/lease/transitions.js';
import { PRODUCT } from '../../../shared/product.js';
import { campaign } from '../../../webhook/controllers/leadership.js';
import { Metrics } from '../../../webhook/metrics.js';
import { Namespaces } from '../../../webhook/cache/namespaces.js';
import { parseOptions } from '../../../webhook/options.js';
import { virtualCluster } from '../../virtual/link.js';

const HOLD_MS = 200_000;
const LISTED = { [CLIENTS_ANNOTATION]: '{"a":null}' };

interface ClientOptions {
  namespace?: string;
  /** The share of its ttl between two renewals, and the share of that before the first. */
  every?: number;
  phase?: number;
  skewMs?: number;
  annotations?: Record<string, string>;
  manager?: string;
}

/** A reaper, and clients that write straight to the model, each at its own phase. */
function world(seed?: number) {
  const { clock, server, connect } = virtualCluster();
  if (seed) clock.reseed(seed);
  const save = (root: string, namespace: string, object, skewMs = 0, fieldManager = PRODUCT) =>
    server.handle(
      {
        method: object.metadata.uid ? 'PUT' : 'POST',
        path: root.replace('NS', namespace),
        query: { fieldManager },
        body: object,
      },
      { skewMs },
    );
  const saveLease = (lease, skewMs?: number, manager?: string) =>
    save(
      '/apis/coordination.k8s.io/v1/namespaces/NS/leases',
      lease.metadata.namespace,
      lease,
      skewMs,
      manager,
    );
  save('/api/v1/namespaces', '', { metadata: { name: 'other' } });
  // An install may make this Lease empty, which is no resume.
  saveLease(blankLease(PRODUCT, PAUSE_ALL_LEASE));
  save('/api/v1/namespaces', '', { metadata: { name: 'third' } });
  const metrics = new Metrics();
  let [made, leaders] = [0, 0];

  function lead(flags = [`--mass-expiry-hold=${HOLD_MS}ms`]) {
    const { client, link } = connect();
    const options = parseOptions(flags)!;
    const runtime = { client, log: pino({ enabled: false }), metrics, options };
    const { signal } = new AbortController();
    setMaxListeners(0, signal);
    const namespaces = new Namespaces(runtime);
    void namespaces.informer.run(signal);
    void campaign(runtime, namespaces, `leader-${leaders++}`, signal);
    return link;
  }

  /** With `every: Infinity`, nobody renews it. */
  function client(ttl: number, options: ClientOptions = {}) {
    const { namespace = 'ns', every = 1 / 3, skewMs = 0, phase = 0 } = options;
    const { annotations = every < 1 ? LISTED : {}, manager } = options;
    const name = `pod-${made++}`;
    const metadata = { name, labels: { [REAP_LABEL]: 'true' } };
    const pod = save('/api/v1/namespaces/NS/pods', namespace, { metadata });
    let lease = stamped(blankLease(namespace, name), pod.metadata.uid);
    const self = {
      isCut: false,
      heardMs: 0,
      write(changes: Partial<Metadata> = {}) {
        const next = withMetadata(renewed(lease, clock.wallMs(), ttl), changes);
        lease = saveLease(next, lease.metadata.uid ? skewMs : 0, manager);
        self.heardMs = clock.monotonicMs();
      },
      remove: () =>
        server.handle({ method: 'DELETE', path: `/api/v1/namespaces/${namespace}/pods/${name}` }),
      exists: () => Boolean(server.get('pods', name, namespace)),
    };
    self.write({ annotations });
    const beat = () => {
      if (!self.exists()) return;
      if (self.isCut) return void clock.after(1000, beat);
      self.write();
      clock.after(ttl * 1000 * every, beat);
    };
    clock.after(ttl * 1000 * every * (phase || 0.01 + 0.99 * clock.random()), beat);
    return self;
  }

  /** With no seconds, it is a resume. */
  function pause(seconds?: number, namespace = 'ns', skewMs = 0) {
    const name = namespace === PRODUCT ? PAUSE_ALL_LEASE : PAUSE_LEASE;
    const lease = server.get('leases', name, namespace) ?? blankLease(namespace, name);
    const spec = { holder: 'alice', ttlSeconds: seconds! };
    saveLease(
      seconds ? taken(lease, spec, clock.wallMs()) : resumed(lease, clock.wallMs()),
      skewMs,
    );
  }

  return {
    clock,
    lead,
    pause,
    fleet: (count: number, ttl: number, options?: ClientOptions) =>
      Array.from({ length: count }, () => client(ttl, options)),
    pass: (seconds: number) => clock.advance(seconds * 1000),
    engagements: async () => (await metrics.brakeEngagements.get()).values[0].value,
    report: () => reportOf(server.get('leases', LEADER_LEASE, PRODUCT))!,
    waiting: async () =>
      Number(/^kubectl_lease_brake_waiting (.*)/m.exec(await metrics.scrape())![1]),
    events: () =>
      [...server.objects]
        .filter(([key]) => key.startsWith('events/'))
        .map(([, event]) => event.reason),
  };
}

const cut = (clients, isCut = true) => clients.forEach((client) => (client.isCut = isCut));
const left = (clients) => clients.filter((client) => client.exists()).length;

describe('the brake, on virtual time', () => {
  const fleets: Record<string, [count: number, ttl: number, options?: object][]> = {
    'exactly 5 clients': [[5, 15]],
    '5 clients that renew at half their ttl': [[5, 15, { every: 0.5 }]],
    'ttls of 15 s and 60 s': [
      [8, 15],
      [8, 60],
    ],
    'one ttl of 15 s among many of 60 s': [
      [1, 15],
      [30, 60],
    ],
    'three ttls of 15 s and two of 60 s': [
      [3, 15],
      [2, 60],
    ],
    '3 clients in each of two namespaces': [
      [3, 15],
      [3, 15, { namespace: 'other' }],
    ],
  };
  for (const [title, groups] of Object.entries(fleets)) {
    it(`costs no live pod when ${title} are cut off, and reaps one that died meanwhile`, async () => {
      const { lead, fleet, pass } = world();
      lead();
      const [dead, ...living] = groups.flatMap((group) => fleet(...group));
      await pass(21);
      cut([dead, ...living]);
      await pass(65);
      expect(left([dead, ...living])).to.equal(living.length + 1);
      cut(living, false);
      await pass(14);
      expect(dead.exists()).to.equal(true);
      await pass(5);
      expect([dead.exists(), left(living)]).to.eql([false, living.length]);
    });
  }

  it('holds clients that are cut off before their first renewal', async () => {
    const { lead, fleet, pass } = world();
    lead();
    await pass(1);
    const clients = fleet(5, 15);
    cut(clients);
    await pass(45);
    expect(left(clients)).to.equal(5);
  });

  it('holds one namespace, and goes on reaping in another', async () => {
    const { lead, fleet, pass, events } = world();
    lead();
    const [isolated, healthy] = [fleet(6, 15), fleet(20, 15, { namespace: 'other' })];
    await pass(20);
    cut([...isolated, healthy[0]]);
    await pass(15 + 30);
    expect([left(isolated), left(healthy)]).to.eql([6, 19]);
    await pass(30);
    expect(events()).to.have.members([...Array(6).fill('ReapHeld'), 'ReapWaiting', 'Reaped']);
  });

  it('neither counts nor holds a Lease that nobody was renewing', async () => {
    const { lead, fleet, pass, engagements } = world();
    lead();
    const [batch, clients] = [fleet(10, 15, { every: Infinity }), fleet(5, 15)];
    await pass(18);
    expect([left(batch), await engagements()]).to.eql([0, 0]);
    cut(clients);
    await pass(20);
    const timer = fleet(1, 15, { every: Infinity });
    await pass(16);
    expect([left(timer), left(clients)]).to.eql([0, 5]);
  });

  it('lets dead clients go when the hold ends, which no change of leader moves', async () => {
    const { clock, lead, fleet, pass, engagements, events } = world();
    let leader = lead();
    const clients = fleet(8, 15);
    await pass(20);
    cut(clients);
    const endMs = clock.monotonicMs() + HOLD_MS;
    for (let i = 0; i < 3; i++) {
      await pass(50);
      leader.fault = () => 'refused';
      leader = lead();
    }
    await clock.advance(endMs + 9000 - clock.monotonicMs());
    expect(left(clients)).to.equal(8);
    await pass(9);
    expect([left(clients), await engagements()]).to.eql([0, 1]);
    expect(events().filter((reason) => reason === 'ReapHeld')).to.have.length(8);
  });

  it('engages under a leader that never saw a renewal', async () => {
    const { lead, fleet, pass } = world();
    const clients = [...fleet(5, 15), ...fleet(5, 60)];
    await pass(30);
    cut(clients);
    await pass(3);
    lead();
    await pass(120);
    expect(left(clients)).to.equal(10);
  });

  it('engages again when the route fails just after some clients got through', async () => {
    const { lead, fleet, pass } = world();
    lead();
    const clients = fleet(10, 15);
    await pass(20);
    cut(clients);
    await pass(45);
    cut(clients.slice(4), false);
    await pass(3);
    cut(clients);
    await pass(60);
    expect(left(clients)).to.equal(10);
  });

  for (const [when, blindSeconds] of Object.entries({ before: 15, after: 70 }))
    it(`gives a second outage a hold of its own, though it hears of the return late, ${when} the first hold ran out`, async () => {
      const { lead, fleet, pass } = world();
      const link = lead();
      const clients = [...fleet(3, 15), ...fleet(3, 15, { namespace: 'other' })];
      await pass(20);
      cut(clients);
      await pass(150);
      link.watchFault = () => 'cut-watch';
      link.fault = ({ method, path }) => method === 'GET' && path.endsWith('/leases') && 500;
      cut(clients, false);
      await pass(10);
      cut(clients);
      await pass(blindSeconds);
      link.fault = link.watchFault = () => undefined;
      await pass(120);
      expect(left(clients)).to.equal(6);
    });

  for (const healthy of [2, 6])
    it(`gives one namespace's second outage a hold of its own, though it missed the return, beside ${healthy} that stay well`, async () => {
      const { lead, fleet, pass } = world();
      const link = lead();
      const clients = fleet(5, 15);
      const others = fleet(healthy, 15, { namespace: 'other' });
      await pass(20);
      cut([...clients, ...others]);
      await pass(150);
      link.watchFault = () => 'cut-watch';
      link.fault = ({ method, path }) => method === 'GET' && path.endsWith('/leases') && 500;
      cut([...clients, ...others], false);
      await pass(10);
      cut(clients);
      await pass(30);
      link.fault = link.watchFault = () => undefined;
      await pass(120);
      expect(left(clients)).to.equal(5);
    });

  it("keeps a small namespace that came back and failed again, when the cluster's hold ends", async () => {
    const { lead, fleet, pass } = world();
    lead();
    const few = fleet(2, 15);
    const others = fleet(6, 15, { namespace: 'other' });
    await pass(20);
    cut([...few, ...others]);
    await pass(40);
    cut(few, false);
    await pass(10);
    cut(few);
    await pass(20);
    cut(others, false);
    await pass(100);
    expect(left(few)).to.equal(2);
  });

  it('dates the renewals that a watch brings late by when they were made', async () => {
    const { lead, fleet, pass } = world();
    const link = lead();
    const clients = [...fleet(1, 15, { phase: 1 }), ...fleet(4, 60, { phase: 1 / 8 })];
    // The slow ones renew at 22.5 s, and the watch that replaces this one tells of that at 32 s.
    await pass(22);
    link.watchesAreSilent = true;
    await pass(9);
    link.watchesAreSilent = false;
    cut(clients);
    await pass(60);
    expect(left(clients)).to.equal(5);
  });

  it('waits for the last of clients whose route comes back before it could engage', async () => {
    const { lead, fleet, pass } = world();
    const link = lead();
    const clients = fleet(6, 15);
    await pass(20);
    cut(clients);
    link.fault = ({ path }) => /\/pods\/pod-/.test(path) && 500;
    await pass(16);
    cut(clients.slice(1), false);
    await pass(1);
    link.fault = () => undefined;
    await pass(3.5);
    cut(clients, false);
    await pass(30);
    expect(left(clients)).to.equal(6);
  });

  it('lets five dead clients go after the wait, beside six slower ones that live', async () => {
    const { fleet, lead, pass, engagements } = world();
    lead();
    const [dead, slow] = [fleet(5, 15), fleet(6, 450, { phase: 1 })];
    await pass(160);
    cut(dead);
    await pass(15 + 30);
    expect([left(dead), left(slow), await engagements()]).to.eql([0, 6, 0]);
  });

  it('lets all of a spreading fault go when the hold ends', async () => {
    const { fleet, lead, pass } = world();
    lead();
    const clients = fleet(40, 15);
    await pass(20);
    for (const each of clients) {
      cut([each]);
      await pass(0.5);
    }
    await pass(HOLD_MS / 1000 - 15);
    expect(left(clients)).to.equal(40);
    await pass(25);
    expect(left(clients)).to.equal(0);
  });

  it("gives a namespace that fails late in the cluster's hold a hold of its own", async () => {
    const { fleet, lead, pass } = world();
    lead();
    const [first, second] = [fleet(8, 15), fleet(5, 15, { namespace: 'other' })];
    await pass(20);
    cut(first);
    await pass(170);
    cut(second);
    await pass(120);
    expect([left(first), left(second)]).to.eql([0, 5]);
    await pass(100);
    expect(left(second)).to.equal(0);
  });

  it('starts its countdown at the first expiry, however long the ttl', async () => {
    const { fleet, lead, pass } = world();
    lead();
    const clients = fleet(5, 600);
    cut(clients);
    await pass(600 + HOLD_MS / 1000 - 5);
    expect(left(clients)).to.equal(5);
    await pass(10);
    expect(left(clients)).to.equal(0);
  });

  it('counts its 15 minutes only while some heartbeat gets through, under any leader', async () => {
    const { fleet, lead, pass, report } = world();
    const leader = lead([]);
    const clients = fleet(6, 60);
    await pass(70);
    cut(clients);
    await pass(100);
    leader.fault = () => 'refused';
    await pass(1000);
    lead([]);
    await pass(100);
    expect([left(clients), report().holds[0].leftMs]).to.eql([6, 900_000]);
    fleet(1, 60, { namespace: 'other' });
    await pass(895);
    expect(left(clients)).to.equal(6);
    await pass(10);
    expect(left(clients)).to.equal(0);
  }).timeout(30_000);

  it('reaps on time under steady turnover, and never engages', async () => {
    const { clock, lead, fleet, pass, engagements } = world();
    lead();
    const [living, dead] = [fleet(12, 15), []];
    for (let i = 0; i < 40; i++) {
      await pass(2);
      living.push(...fleet(1, 15));
      dead.push(Object.assign(living.shift()!, { isCut: true }));
      const overdue = dead.filter(({ heardMs }) => clock.monotonicMs() - heardMs > 15_500);
      expect(left(overdue), `step ${i}`).to.equal(0);
    }
    expect(await engagements()).to.equal(0);
  });

  it('takes no silent watch for a mass silence', async () => {
    const { lead, fleet, pass, engagements } = world();
    const link = lead();
    const [dead, ...living] = fleet(20, 15);
    await pass(20);
    link.watchesAreSilent = dead.isCut = true;
    await pass(40);
    expect([dead.exists(), left(living), await engagements()]).to.eql([false, 19, 0]);
  });

  it('counts the heartbeats that a silent watch has hidden', async () => {
    const { lead, fleet, pass } = world();
    const link = lead();
    const clients = fleet(2, 6);
    await pass(10);
    link.watchesAreSilent = true;
    clients.push(...fleet(4, 6));
    await pass(5);
    cut(clients);
    await pass(60);
    expect(left(clients)).to.equal(6);
  });

  it('takes a cache that has lost its place for no sign that the others are well', async () => {
    const { lead, fleet, pass } = world();
    const link = lead(['--watch-timeout=2m']);
    const clients = fleet(6, 6);
    // Its renewals are the events at which the watch is cut.
    fleet(1, 6, { namespace: 'other' });
    await pass(10);
    const refuseLists = (kinds: RegExp) => {
      link.fault = ({ method, path }) => method === 'GET' && kinds.test(path) && 500;
    };
    // The brake engages only on a fresh list of both.
    refuseLists(/\/(pods|leases)$/);
    cut(clients);
    await pass(8);
    link.watchFault = () => 'cut-watch';
    await pass(15);
    link.watchFault = () => false;
    refuseLists(/\/pods$/);
    await pass(25);
    expect(left(clients)).to.equal(6);
  });

  it("waits for another namespace's cache to find its place, if it is confined", async () => {
    const { lead, fleet, pass } = world();
    const link = lead(['--namespaces=ns,other']);
    const clients = [...fleet(1, 6), ...fleet(5, 6, { namespace: 'other' })];
    await pass(25);
    // Its watch ends after 30 s, and then needs a list.
    link.fault = ({ path }) => path.endsWith('/other/leases') && 500;
    await pass(15);
    cut(clients);
    await pass(15);
    link.fault = () => false;
    await pass(60);
    expect(left(clients)).to.equal(6);
  });

  it('counts the renewals of pods whose own judgement is held up', async () => {
    for (let seconds = 6; seconds < 14; seconds++) {
      const { lead, fleet, pass } = world();
      const link = lead();
      const [slow, quick] = [fleet(4, 6), fleet(1, 6)];
      await pass(10);
      link.watchesAreSilent = true;
      link.fault = ({ path }) => /pods\/pod-[0-3]$/.test(path) && 'hang';
      await pass(seconds);
      cut([...slow, ...quick]);
      await pass(40);
      expect(left(quick), `cut after ${seconds}s`).to.equal(1);
    }
  });

  it("takes no stamp from an API server's fast clock for a renewal after the silence", async () => {
    for (const start of [5, 5.25, 5.5, 5.75]) {
      const { lead, fleet, pass } = world();
      const link = lead();
      await pass(start);
      // Their last renewals come after 18 s, and after 19.8 s.
      const short = fleet(2, 6, { phase: 1 });
      const long = fleet(4, 60, { phase: 0.99, skewMs: 2000 });
      await pass(13);
      link.watchesAreSilent = true;
      await pass(6.9);
      cut([...short, ...long]);
      await pass(40);
      expect(left(short), `from ${start}s`).to.equal(2);
    }
  });

  it("takes the end of one namespace's hold for no sign that another's route works", async () => {
    for (let seconds = 2; seconds < 32; seconds += 2) {
      const { lead, fleet, pass } = world();
      const link = lead();
      const [here, there] = [fleet(6, 24), fleet(2, 6, { namespace: 'other' })];
      await pass(20);
      cut(here);
      await pass(40);
      link.watchesAreSilent = true;
      cut(here, false);
      await pass(seconds);
      cut([...here, ...there]);
      await pass(60);
      expect(left(there), `cut after ${seconds}s`).to.equal(2);
    }
  });

  it('is off with --mass-expiry-hold=0', async () => {
    const { lead, fleet, pass } = world();
    lead(['--mass-expiry-hold=0']);
    const clients = fleet(8, 15);
    await pass(20);
    cut(clients);
    await pass(16);
    expect(left(clients)).to.equal(0);
  });

  it('lets go on a resume, after one more ttl, and only where that resume reaches', async () => {
    const { lead, fleet, pass, pause } = world();
    lead();
    const [here, there] = [fleet(8, 15), fleet(8, 15, { namespace: 'other' })];
    await pass(20);
    cut([...here, ...there]);
    await pass(30);
    pause();
    await pass(14);
    expect(left(here)).to.equal(8);
    await pass(30);
    expect([left(here), left(there)]).to.eql([0, 8]);
    pause(undefined, PRODUCT);
    await pass(17);
    expect(left(there)).to.equal(0);
  });
});

describe('what the brake takes for a heartbeat, on virtual time', () => {
  const unlisted: Record<string, ClientOptions> = {
    'plugins that say nothing': { annotations: {} },
    'loops that renew every second': { annotations: {}, every: 1 / 15 },
    'loops that renew at half their ttl': { annotations: {}, every: 1 / 2 },
    "another program's clients": { annotations: {}, every: 1 / 4, manager: 'other' },
  };
  for (const [who, options] of Object.entries(unlisted)) {
    for (const [when, changeSeconds] of [
      ['under one leader', undefined],
      ['just before the leader changes', 2],
      ['and the leader changes while the brake is on', 30],
    ] as const) {
      it(`keeps the pods of ${who} that are cut off ${when}`, async () => {
        const { lead, fleet, pass, engagements } = world();
        const leader = lead();
        await pass(1);
        const clients = fleet(6, 15, options);
        await pass(23);
        cut(clients);
        if (changeSeconds) {
          await pass(changeSeconds);
          leader.fault = () => 'refused';
          lead();
        }
        await pass(60);
        expect([left(clients), await engagements()]).to.eql([6, 1]);
      });
    }
  }

  const timers: [count: number, ttl: number, gapsSeconds: number[], thenSeconds: number][] = [
    [5, 80, [1], 41],
    [5, 80, [1, 1, 1, 20, 1], 41],
    [4, 6 * 3600, [1], 2 * 3600 + 10],
  ];
  for (const [count, ttl, gaps, seconds] of timers) {
    it(`reaps on time beside ${count} timers of ${ttl} s that were written again after ${gaps} s`, async () => {
      const { lead, fleet, pass, engagements, events } = world();
      if (ttl < 100) lead();
      const previews = fleet(count, ttl, { every: Infinity });
      for (const gap of gaps) {
        await pass(gap);
        for (const preview of previews) preview.write();
      }
      await pass(seconds - 10);
      if (ttl > 100) lead();
      const dead = fleet(1, 15, { namespace: 'other' });
      await pass(10);
      cut(dead);
      await pass(16);
      expect([left(dead), events()]).to.eql([0, ['Reaped']]);
      await pass(30);
      expect([left(previews), await engagements()]).to.eql([ttl < 100 ? 0 : count, 0]);
    });
  }

  for (const seconds of [0.02, 20]) {
    it(`lets clients that end cleanly after ${seconds} s expire on time, even under the brake`, async () => {
      const { lead, fleet, pass, engagements } = world();
      lead();
      await pass(1);
      const end = async () => {
        const clients = fleet(5, 15);
        await pass(seconds);
        cut(clients);
        for (const each of clients)
          each.write({ annotations: { [CLIENTS_ANNOTATION]: NO_CLIENTS } });
        await pass(16);
        return [left(clients), await engagements()];
      };
      expect(await end()).to.eql([0, 0]);
      const cutOff = fleet(12, 15);
      cut(cutOff);
      await pass(16);
      expect([...(await end()), left(cutOff)]).to.eql([0, 1, 12]);
    });
  }
});

describe('what the brake costs and saves, on virtual time', () => {
  type Scene = ReturnType<typeof world>;
  const SEEDS = [1, 2, 3, 4, 5];

  /** Plays the scene under a leader with default flags, once for each seed. */
  async function eachSeed(play: (scene: Scene, link) => Promise<number>) {
    const results: number[] = [];
    for (const seed of SEEDS) {
      const scene = world(seed);
      results.push(await play(scene, scene.lead([])));
    }
    return results;
  }

  async function lostOneByOne({ fleet, pass }: Scene, ttl: number) {
    const clients = fleet(20, ttl);
    await pass(ttl);
    for (const each of clients) {
      cut([each]);
      await pass(ttl / 10);
    }
    await pass(ttl + 30);
    return 20 - left(clients);
  }

  /** The seconds from the last expiry until all have gone. */
  async function delayOf({ clock, pass }: Scene, dead, ttl: number) {
    cut(dead);
    const dueMs = Math.max(...dead.map(({ heardMs }) => heardMs)) + ttl * 1000;
    while (left(dead) > 0 && clock.monotonicMs() < dueMs + 60_000) await pass(0.5);
    return (clock.monotonicMs() - dueMs) / 1000;
  }

  it('loses none of 20 clients with a ttl of 10 s that are cut off over 20 s', async () => {
    expect(await eachSeed((scene) => lostOneByOne(scene, 10))).to.eql([0, 0, 0, 0, 0]);
  });

  it('loses at most 2 of 20 with a ttl of 60 s that are cut off over 120 s', async () => {
    expect(Math.max(...(await eachSeed((scene) => lostOneByOne(scene, 60))))).to.be.at.most(2);
  });

  it('loses none of 40 starved clients, of which a few get through now and then', async () => {
    const lost = await eachSeed(async ({ clock, fleet, pass }) => {
      const clients = fleet(40, 8);
      await pass(10);
      for (let round = 0; round < 20; round++) {
        cut(clients);
        await pass(2);
        const lucky = clients.filter(() => clock.random() < 0.3);
        cut(lucky, false);
        await pass(1);
      }
      cut(clients, false);
      await pass(10);
      return 40 - left(clients);
    });
    expect(lost).to.eql([0, 0, 0, 0, 0]);
  });

  const delays: [string, dead: number, of: number, isWatchSilent: boolean, seconds: number][] = [
    ['one of 20', 1, 20, false, 1],
    ['two of 20', 2, 20, false, 1],
    ['two of four', 2, 4, false, 1],
    ['two of six', 2, 6, false, 30],
    ['one of 20, behind a silent watch,', 1, 20, true, 10],
    ['two of six, behind a silent watch,', 2, 6, true, 40],
  ];
  for (const [who, dead, count, isWatchSilent, seconds] of delays) {
    it(`reaps ${who} within ${seconds} s of the expiry`, async () => {
      const found = await eachSeed(async (scene, link) => {
        const clients = scene.fleet(count, 15);
        await scene.pass(20);
        link.watchesAreSilent = isWatchSilent;
        const delay = await delayOf(scene, clients.slice(0, dead), 15);
        expect([left(clients), await scene.engagements()]).to.eql([count - dead, 0]);
        return delay;
      });
      expect(Math.max(...found)).to.be.at.most(seconds);
    });
  }
});

describe('the wait to see whether the brake will engage, on virtual time', () => {
  it('shows as a state, and ends within 30 s however slowly the others renew', async () => {
    const { lead, fleet, pass, events, report, waiting, engagements } = world();
    lead();
    // Three are missing from 200 s. One more is due at 235 s.
    const slow = fleet(3, 600, { phase: 1 });
    await pass(35);
    slow.push(...fleet(1, 600, { phase: 1 }));
    await pass(150);
    const dead = fleet(1, 25);
    cut([...dead, ...slow.slice(0, 3)]);
    await pass(28);
    expect([left(dead), await waiting(), events()]).to.eql([1, 1, ['ReapWaiting']]);
    const [wait] = report().doubts!;
    expect(wait.namespace).to.match(/^uid:[-\da-f]{36}$/);
    expect(wait.untilMs - wait.sinceMs).to.equal(29_000);
    await pass(27);
    expect([left(dead), await waiting(), await engagements()]).to.eql([0, 0, 0]);
    expect(report().doubts).to.equal(undefined);
  });

  it('ends in an engagement if five are late by then', async () => {
    const { lead, fleet, pass, engagements } = world();
    lead();
    const slow = fleet(4, 600, { phase: 1 });
    await pass(185);
    const quick = fleet(1, 25);
    cut([...quick, ...slow]);
    await pass(56);
    expect([left(quick), await engagements()]).to.eql([1, 1]);
    cut([...quick, ...slow], false);
    await pass(60);
    expect(left([...quick, ...slow])).to.equal(5);
  });
});

describe('the brake between tenants, on virtual time', () => {
  type Scene = ReturnType<typeof world>;
  const acts: Record<string, (scene: Scene, own: ReturnType<Scene['fleet']>) => unknown> = {
    resumes: ({ pause }) => pause(),
    'deletes its pods': (_, own) => own.forEach((client) => client.remove()),
    'gets its own clients through': (_, own) => cut(own, false),
    'starts many more clients': ({ fleet }) => fleet(20, 15),
    async 'resumes, and loses more clients'({ pause, fleet, pass }) {
      pause();
      await pass(20);
      cut(fleet(6, 15));
      await pass(20);
      fleet(20, 15);
    },
  };
  for (const [act, perform] of Object.entries(acts)) {
    it(`keeps one namespace's pods until it runs out, though another ${act}`, async () => {
      const scene = world();
      const { clock, lead, fleet, pass } = scene;
      const leader = lead();
      const [a, b] = [fleet(8, 15), fleet(3, 15, { namespace: 'other' })];
      fleet(4, 15, { namespace: 'third' });
      await pass(10);
      cut([...a, ...b]);
      const endMs = clock.monotonicMs() + HOLD_MS;
      await pass(20);
      await perform(scene, a);
      await pass(30);
      leader.fault = () => 'refused';
      lead();
      await clock.advance(endMs + 9000 - clock.monotonicMs());
      expect(left(b)).to.equal(3);
      await pass(9);
      expect(left(b)).to.equal(0);
    });
  }

  it("still counts a namespace's silence for another's longer ttls, after it has resumed", async () => {
    const { lead, fleet, pass, pause } = world();
    lead();
    const [a, b] = [fleet(8, 6), fleet(3, 60, { namespace: 'other', phase: 1 })];
    await pass(21);
    cut([...a, ...b]);
    await pass(8);
    pause();
    await pass(90);
    expect([left(a), left(b)]).to.eql([0, 3]);
  });

  it("reaps a dead client's pod in a healthy namespace no sooner for another's resume", async () => {
    const { lead, fleet, pass, pause } = world();
    lead();
    const [a, c] = [fleet(8, 15), fleet(4, 15, { namespace: 'third' })];
    await pass(10);
    cut([...a, c[0]]);
    await pass(20);
    pause();
    await pass(60);
    expect([left(a), left(c)]).to.eql([0, 4]);
  });

  it("reaps one namespace's pod on time while 200 of another's are due", async () => {
    const { lead, fleet, pass } = world();
    lead();
    await pass(1);
    const crowd = fleet(200, 5, { every: Infinity });
    const one = fleet(1, 6, { namespace: 'other', every: Infinity });
    await pass(8);
    expect(left(one)).to.equal(0);
    expect(left(crowd)).to.be.above(100);
  });
});

describe('a pause, on virtual time', () => {
  it('gives a whole ttl after a resume whose stamp is from a slow clock', async () => {
    const { lead, fleet, pass, pause } = world();
    lead();
    const clients = fleet(1, 15);
    await pass(20);
    pause(100);
    cut(clients);
    await pass(30);
    pause(undefined, 'ns', -2000);
    await pass(14.9);
    expect(left(clients)).to.equal(1);
    await pass(1);
    expect(left(clients)).to.equal(0);
  });

  it('stops deletion in its namespace, ends by itself, and then gives one more ttl', async () => {
    const { lead, fleet, pass, pause } = world();
    const leader = lead();
    const [here, there] = [fleet(1, 15), fleet(1, 15, { namespace: 'other' })];
    await pass(20);
    pause(100);
    cut([...here, ...there]);
    await pass(50);
    leader.fault = () => 'refused';
    lead();
    await pass(64);
    expect([left(here), left(there)]).to.eql([1, 0]);
    await pass(6);
    expect(left(here)).to.equal(0);
  });

  for (const [title, namespace] of [
    ['its namespace', 'ns'],
    ['the cluster', PRODUCT],
  ]) {
    it(`of ${title} is obeyed though no watch has reported it`, async () => {
      const { lead, fleet, pass, pause } = world();
      const link = lead();
      const timer = fleet(1, 15, { every: Infinity });
      await pass(14.5);
      link.watchesAreSilent = true;
      pause(100, namespace);
      await pass(90);
      expect(left(timer)).to.equal(1);
    });
  }
});
