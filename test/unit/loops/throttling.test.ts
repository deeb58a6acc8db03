import { expect } from 'chai';
import { createOrRenew } from '../../support/heartbeats.js';
import { withHeartbeat } from '../../support/heartbeats.js';
import { ApiError } from '../../../shared/kube/errors.js';
import { acquire } from '../../../shared/lock/acquire.js';
import { scheduleFor } from '../../../shared/lock/rules/schedule.js';
import { LockSession } from '../../../shared/lock/session.js';
import { virtualCluster } from '../../virtual/link.js';

const lockFor = (holder: string, ttlSeconds = 15) => ({
  namespace: 'ns',
  name: 'x',
  spec: { holder, ttlSeconds },
});

function setUp(retryAfterMs = 32_000, status = 429) {
  const { clock, server, connect } = virtualCluster();
  function connectThrottled() {
    const { client, link } = connect();
    const send = link.send.bind(link);
    const refusedAtMs: number[] = [];
    let untilMs = 0;
    link.send = async (request) => {
      if (clock.monotonicMs() >= untilMs) return send(request);
      refusedAtMs.push(clock.monotonicMs());
      await clock.sleep(40);
      throw Object.assign(new ApiError(status, 'too many requests'), { retryAfterMs });
    };
    const throttle = (forMs: number) => void (untilMs = clock.monotonicMs() + forMs);
    return { client, refusedAtMs, throttle };
  }
  async function hold(client, ttlSeconds: number, work: (signal: AbortSignal) => unknown) {
    const held = await acquire(client, lockFor('a', ttlSeconds), { waitMs: 0 });
    const options = { schedule: scheduleFor(ttlSeconds), onReleaseError: expect.fail };
    return new LockSession(client, held, options as never).run(work);
  }
  const holder = () => server.get('leases', 'x').spec.holderIdentity;
  return { clock, server, connect: connectThrottled, hold, holder };
}

describe('a Retry-After of 32 s, on virtual time', () => {
  for (const status of [429, 503]) {
    for (const [ttlSeconds, fullMs, maxRequests] of [
      [5, 1000, 5],
      [15, 4000, 7],
      [60, 20_000, 10],
    ]) {
      it(`with ${status} for ${fullMs} ms costs no lock with a ttl of ${ttlSeconds} s, whenever it begins`, async () => {
        for (let phase = 0; phase < 10; phase++) {
          const { clock, connect, hold } = setUp(32_000, status);
          const { client, throttle, refusedAtMs } = connect();
          const held = hold(client, ttlSeconds, async (signal) => {
            await clock.sleep(200 + phase * ttlSeconds * 25);
            throttle(fullMs);
            await clock.sleep(2000 * ttlSeconds, signal);
          });
          await clock.settle(held);
          // A watch that ends meanwhile is opened again.
          expect(refusedAtMs.length).to.be.at.most(maxRequests + (ttlSeconds > 30 ? 7 : 0));
        }
      });
    }
  }

  for (const [ttlSeconds, fullMs] of [
    [6, 3000],
    [30, 15_000],
  ]) {
    it(`for ${fullMs} ms never lets a heartbeat with a ttl of ${ttlSeconds} s expire`, async () => {
      const { clock, server, connect } = setUp();
      const { client, throttle, refusedAtMs } = connect();
      const spec = { namespace: 'ns', name: 'x', forPod: false, ttlSeconds };
      const first = await clock.settle(createOrRenew(client, spec));
      void withHeartbeat(client, spec, first, {}, (signal) => clock.sleep(Infinity, signal));
      await clock.advance(ttlSeconds * 333 - 100);
      throttle(fullMs);
      await clock.advance(ttlSeconds * 650);
      expect(server.get('leases', 'x').spec.renewTime).not.to.equal(first.lease.spec?.renewTime);
      expect(refusedAtMs.length).to.be.within(3, 8);
    });
  }

  it('gets no more requests from a heartbeat as the overload goes on', async () => {
    const { clock, connect } = setUp();
    const { client, throttle, refusedAtMs } = connect();
    const spec = { namespace: 'ns', name: 'x', forPod: false, ttlSeconds: 30 };
    const first = await clock.settle(createOrRenew(client, spec));
    void withHeartbeat(client, spec, first, {}, (signal) => clock.sleep(Infinity, signal));
    throttle(Infinity);
    await clock.advance(130_000);
    expect(refusedAtMs.length).to.be.within(45, 65);
  });

  it('does not keep a lock from being released', async () => {
    const { clock, connect, hold, holder } = setUp();
    const { client, throttle } = connect();
    await clock.settle(hold(client, 15, () => throttle(1500)));
    expect(holder()).to.equal('');
  });

  it("does not cost a waiter its place, nor delay its turn by more than the overload's end", async () => {
    const { clock, connect, hold, holder } = setUp();
    void hold(connect().client, 15, () => clock.sleep(25_000));
    const [second, third] = [connect(), connect()];
    for (const [name, { client }] of Object.entries({ second, third })) {
      await clock.advance(1000);
      void acquire(client, lockFor(name), { waitMs: Infinity });
    }
    second.throttle(5000);
    await clock.advance(22_000);
    second.throttle(4000);
    await clock.advance(7500);
    expect(holder()).to.equal('second');
  });

  const firstWrites = {
    'a lock with no wait': (client) => acquire(client, lockFor('a'), { waitMs: 0 }),
    'a lock with a timeout of 8 s': (client) => acquire(client, lockFor('a'), { waitMs: 8000 }),
    'a lock with no timeout': (client) => acquire(client, lockFor('a'), { waitMs: Infinity }),
    'a heartbeat': (client) =>
      createOrRenew(client, { namespace: 'ns', name: 'x', forPod: false, ttlSeconds: 30 }),
  };
  for (const [title, start] of Object.entries(firstWrites)) {
    it(`for 4 s delays the start of ${title} by less than 7.5 s`, async () => {
      const { clock, connect } = setUp();
      const { client, throttle } = connect();
      throttle(4000);
      await clock.settle<unknown>(start(client));
      expect(clock.monotonicMs()).to.be.within(4000, 7500);
    });
  }
});

describe('a Retry-After that there is time for, on virtual time', () => {
  it('is waited out in full', async () => {
    const { clock, connect } = setUp(2000);
    const { client, throttle, refusedAtMs } = connect();
    throttle(3000);
    await clock.settle(client.leases('ns').list({}));
    expect(refusedAtMs).to.eql([0, 2040]);
  });
});
