import { expect } from 'chai';
import { FIELD_MANAGER } from '../../../shared/product.js';
import { forecastOf } from '../../../shared/reaping/forecast.js';
import { microTime } from '../../../shared/time/now.js';

const NOW_MS = Date.UTC(2030, 0, 1);
const NOW = { monotonicMs: 0, wallMs: NOW_MS, serverMs: NOW_MS };

/** Written `agoSeconds` ago, by a holder whose clock is `skewSeconds` ahead. */
function leaseOf(name: string, ttl: number, agoSeconds: number, skewSeconds = 0, heldSeconds = 0) {
  const own = (ago: number) => microTime(NOW_MS + 1000 * (skewSeconds - ago));
  const time = new Date(NOW_MS - 1000 * agoSeconds).toISOString();
  const entry = { manager: FIELD_MANAGER, time, fieldsV1: { 'f:spec': { 'f:renewTime': {} } } };
  const times = { renewTime: own(agoSeconds), acquireTime: own(agoSeconds + heldSeconds) };
  return {
    metadata: { name, namespace: 'ns', uid: name, managedFields: [entry] },
    spec: { holderIdentity: name, leaseDurationSeconds: ttl, ...times },
  };
}

/** For an owner with a ttl of 30 s that was renewed 20 s ago. */
function secondsLeft(leader, pause?) {
  const lease = leaseOf('env', 30, 20);
  const metadata = { ...lease.metadata, labels: { 'kubectl-lease.io/owns-objects': 'true' } };
  const status = {
    namespace: 'ns',
    namespaceLabels: {},
    state: 'running',
    server: { leader },
    pause,
  };
  const forecast = forecastOf(
    { kind: 'owner', lease: { ...lease, metadata } },
    status as never,
    NOW,
  );
  return forecast.kind === 'spare' ? Infinity : forecast.inMs / 1000;
}

describe('a forecast', () => {
  for (const skewSeconds of [0, 600, -600]) {
    it(`dates the election truly, by a leader whose clock is ${skewSeconds}s ahead`, () => {
      expect(secondsLeft(leaseOf('leader', 15, 1, skewSeconds, 100))).to.be.closeTo(10, 2);
      // A new leader gives everything its ttl again.
      expect(secondsLeft(leaseOf('leader', 15, 1, skewSeconds, 4))).to.be.closeTo(25, 2);
    });

    it(`ends a pause at most 3 s early and never late, that was written by a clock ${skewSeconds}s ahead`, () => {
      const pause = leaseOf('kubectl-lease-pause', 60, 45, skewSeconds);
      expect(secondsLeft(leaseOf('leader', 15, 1, 0, 100), pause)).to.be.within(
        15 + 30 - 3,
        15 + 30,
      );
    });
  }
});
