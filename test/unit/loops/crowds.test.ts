// Long queues and many slots, on virtual time, where every request and reply can be counted.

import { expect } from 'chai';
import { acquire } from '../../../shared/lock/acquire.js';
import { MAX_WAITERS } from '../../../shared/lock/queue.js';
import { scheduleFor } from '../../../shared/lock/rules/schedule.js';
import { newTicket } from '../../../shared/lock/rules/tickets.js';
import { LockSession } from '../../../shared/lock/session.js';
import { virtualCluster } from '../../virtual/link.js';

function setUp() {
  const { clock, server, connect } = virtualCluster();
  const scene = { served: [], working: 0, mostAtOnce: 0, requests: 0, listed: 0 };
  const handle = server.handle.bind(server);
  server.handle = (request, origin) => {
    const reply = handle(request, origin);
    // The real API server answers a count with a table.
    if (!request.query?.includeObject) scene.listed += reply.items?.length ?? 0;
    return reply;
  };
  function start(id: number, work: () => Promise<unknown>, more = {}, options = {}) {
    const { client, link } = connect();
    link.requests = undefined;
    link.fault = () => void scene.requests++;
    const spec = { holder: `w${id}`, ttlSeconds: 15 };
    const run = async () => {
      await clock.sleep(0);
      const request = { namespace: 'ns', name: 'x', spec, ...more };
      const held = await acquire(client, request, { waitMs: Infinity, ...options });
      const session = new LockSession(client, held, {
        schedule: scheduleFor(15),
        onReleaseError() {},
      });
      await session.run(async () => {
        scene.served.push({ id, atMs: clock.monotonicMs() });
        scene.mostAtOnce = Math.max(scene.mostAtOnce, ++scene.working);
        await work();
        scene.working--;
      });
    };
    return run();
  }
  /** Tickets that nobody renews. */
  function addTickets(count: number, ttlSeconds: number) {
    for (let index = 0; index < count; index++) {
      const spec = { holder: 'other', ttlSeconds };
      const body = newTicket(
        { namespace: 'ns', name: 'x' },
        clock.randomHex(10),
        spec,
        clock.wallMs(),
      );
      const path = '/apis/coordination.k8s.io/v1/namespaces/ns/leases';
      handle({ method: 'POST', path, body, query: { fieldManager: 'io.kubectl-lease' } });
    }
  }
  return { clock, scene, start, addTickets };
}

/** Queues them behind a holder, `apartMs` apart, and serves them all. */
async function drain(count: number, apartMs: number) {
  const { clock, scene, start } = setUp();
  const all = [start(-1, () => clock.sleep(count * apartMs + 7000))];
  await clock.advance(200);
  for (let id = 0; id < count; id++) {
    all.push(start(id, () => clock.sleep(50)));
    if (apartMs > 0) await clock.advance(apartMs);
  }
  await clock.settle(Promise.all(all));
  const [, first, ...rest] = scene.served;
  const gapMs = (rest.at(-1).atMs - first.atMs) / rest.length;
  return { ids: [first, ...rest].map(({ id }) => id), gapMs, listed: scene.listed / count };
}

describe('a crowd, on virtual time', () => {
  it('is served in order and as fast as a few, and no waiter reads the whole queue', async () => {
    const few = await drain(10, 100);
    const many = await drain(200, 100);
    expect(many.ids).to.eql([...Array(200).keys()]);
    expect(many.gapMs).to.be.at.most(1.05 * few.gapMs);
    // To read it on joining, again with a ticket, and at the front would take 300.
    expect(many.listed).to.be.below(160);
  });

  it('is served in order though all join at once', async () => {
    expect((await drain(100, 0)).ids).to.eql([...Array(100).keys()]);
  });

  it('fills 100 slots, with 20 requests for each of 150 contenders', async () => {
    const { clock, scene, start } = setUp();
    const contend = (_, id) => start(id, () => clock.sleep(3000), { slots: 100 });
    await clock.settle(Promise.all(Array.from({ length: 150 }, contend)));
    expect(scene.mostAtOnce).to.be.within(95, 100);
    expect(scene.requests).to.be.below(3000);
    expect(clock.monotonicMs()).to.be.below(9000);
  });

  it('tells the last waiter its place, refuses the next, and counts no dead ticket', async () => {
    const { clock, scene, start, addTickets } = setUp();
    addTickets(MAX_WAITERS - 1, 15);
    const places = [];
    const last = start(0, async () => {}, {}, { onWait: ({ place }) => places.push(place) });
    await clock.advance(1000);
    const refusal = await clock.settle(
      start(1, async () => {}).catch((error) => error),
      1000,
    );
    expect([places, refusal.code]).to.eql([[MAX_WAITERS], 'BUSY']);
    expect(refusal.message).to.contain('2000 waiters');
    await clock.settle(last);
    addTickets(100, 5);
    await clock.settle(start(2, async () => {}));
    expect(scene.served.map(({ id }) => id)).to.eql([0, 2]);
  });
});
