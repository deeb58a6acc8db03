import { expect } from 'chai';
import { acquire } from '../../../shared/lock/acquire.js';
import { scheduleFor } from '../../../shared/lock/rules/schedule.js';
import { LockSession } from '../../../shared/lock/session.js';
import { afterSilence } from '../../../shared/time/silence.js';
import { createOrRenew, withHeartbeat } from '../../support/heartbeats.js';
import { VirtualClock } from '../../virtual/clock.js';
import { Front } from '../../virtual/front.js';
import { virtualCluster } from '../../virtual/link.js';

/** Pod heartbeats that are spread over one interval, and share a front. */
async function startFleet(count: number, ttlSeconds: number) {
  const { clock, server, connect } = virtualCluster();
  const { client, link } = connect();
  const front = (link.front = new Front(clock));
  for (let index = 0; index < count; index++) {
    const spec = { namespace: 'ns', name: `pod-${index}`, forPod: true, ttlSeconds };
    const body = { metadata: { name: spec.name } };
    server.handle({ method: 'POST', path: '/api/v1/namespaces/ns/pods', body });
    clock.after((index * ttlSeconds * 1000) / 3 / count, async () => {
      const first = await createOrRenew(client, spec);
      void withHeartbeat(client, spec, first, {}, (signal) => clock.sleep(Infinity, signal));
    });
  }
  await clock.advance(ttlSeconds * 1000);
  const storedMs = new Map<string, number>();
  const stored = { count: 0, longestGapMs: 0 };
  server.onCommit = ({ key }) => {
    const nowMs = clock.monotonicMs();
    stored.count++;
    stored.longestGapMs = Math.max(stored.longestGapMs, nowMs - (storedMs.get(key) ?? nowMs));
    storedMs.set(key, nowMs);
  };
  link.requests.length = 0;
  return { clock, link, front, stored };
}

describe('a slow API server, on virtual time', () => {
  for (const tookMs of [3000, 8000, 11_000]) {
    it(`gets hardly more than one request for each renewal of a heartbeat, when each takes ${tookMs} ms`, async () => {
      const { clock, link, stored } = await startFleet(1, 60);
      link.delayMs = () => tookMs / 2;
      await clock.advance(600_000);
      expect(stored.count).to.be.within(29, 31);
      expect(link.requests.length / stored.count).to.be.below(1.25);
    });

    it(`costs no lock with a ttl of 60 s, when each request takes ${tookMs} ms`, async () => {
      const { clock, connect } = virtualCluster();
      const { client, link } = connect();
      const request = { namespace: 'ns', name: 'x', spec: { holder: 'a', ttlSeconds: 60 } };
      const held = await clock.settle(acquire(client, request, { waitMs: 0 }));
      let renewals = 0;
      const onRenewed = () => renewals++;
      const options = { schedule: scheduleFor(60), onRenewed, onReleaseError: expect.fail };
      const session = new LockSession(client, held, options as never);
      link.requests.length = 0;
      await clock.advance(600_000);
      const usual = link.requests.splice(0).length;
      renewals = 0;
      link.delayMs = () => tookMs / 2;
      await clock.advance(600_000);
      expect(session.isLost).to.equal(false);
      expect(link.requests.length).to.be.at.most(usual + 1);
      const writes = link.requests.filter(({ method }) => method === 'PUT');
      expect(writes.length / renewals).to.be.below(1.1);
    });
  }

  it('gets one more request than usual from a heartbeat, however long it hangs', async () => {
    const { clock, link } = await startFleet(1, 60);
    link.fault = () => 'hang';
    await clock.advance(200_000);
    expect(link.requests.length).to.be.within(10, 11);
  });

  it('gets a read twice at most', async () => {
    const { clock, connect } = virtualCluster();
    const { client, link } = connect();
    link.delayMs = () => 12_000;
    await clock.settle(client.leases('ns').list({}));
    expect(link.requests).to.have.length(2);
  });

  it('gets fewer attempts from a heartbeat with a longer ttl while it fails', async () => {
    const attempts = [];
    for (const ttlSeconds of [15, 60, 120]) {
      const { clock, link } = await startFleet(1, ttlSeconds);
      link.fault = ({ method }) => method === 'PUT' && 503;
      await clock.advance(600_000);
      attempts.push(link.requests.length);
    }
    expect(attempts[1]).to.be.below(attempts[0] / 2);
    expect(attempts[2]).to.be.below(attempts[0] / 4);
  });

  for (const ttlSeconds of [30, 60]) {
    it(`is back at the usual rate within a ttl of ${ttlSeconds} s after a stall of 24 s, with three times the capacity needed`, async () => {
      const { clock, front, stored } = await startFleet(30, ttlSeconds);
      const ttlMs = ttlSeconds * 1000;
      front.perSecond = (3 * 90) / ttlSeconds;
      await clock.advance(ttlMs);
      front.stall(24_000);
      await clock.advance(24_000 + ttlMs);
      const sinceMs = clock.monotonicMs();
      stored.count = 0;
      await clock.advance(ttlMs);
      expect(front.arrivalsSince(sinceMs)).to.be.within(88, 92);
      expect(stored.count).to.be.within(88, 92);
      // With the shorter ttl, the stall alone lets Leases expire. The brake is for that.
      if (ttlSeconds === 60) expect(stored.longestGapMs).to.be.below(ttlMs);
    });
  }
});

describe('a timer that waits for a reply', () => {
  it('gives a process that was stopped time to read, but not for ever', async () => {
    const clock = new VirtualClock();
    let hasFired = false;
    afterSilence(clock, 400, () => (hasFired = true));
    const fired = [];
    for (let stops = 0; stops < 4; stops++) {
      clock.jump(5000);
      await clock.advance(20);
      fired.push(hasFired);
    }
    expect(fired).to.eql([false, false, false, true]);
  });
});
