import { expect } from 'chai';
import fc from 'fast-check';
import { ServerClock } from '../../../shared/kube/http/server-clock.js';

const START_MS = Date.UTC(2030, 0, 1);

function setUp() {
  const time = { ms: 0 };
  const clock = new ServerClock({ monotonicMs: () => time.ms, wallMs: () => 0 });
  return { time, clock };
}

describe("the reading of the API server's clock", () => {
  it('is unknown until the API server has told it, whatever a Date header says', () => {
    const { clock } = setUp();
    clock.observe(undefined, 0);
    clock.observe('soon', 0);
    clock.observeHeader(new Date(START_MS).toUTCString(), 0);
    expect(clock.now().serverMs).to.equal(undefined);
  });

  it('is never ahead, and behind by no more than a second and the last trip back', () => {
    const trips = fc.array(fc.tuple(fc.nat(3000), fc.nat(3000)), { minLength: 1 });
    const property = fc.property(trips, (legs) => {
      const { time, clock } = setUp();
      for (const [outMs, backMs] of legs) {
        const sentMs = time.ms;
        time.ms += outMs + backMs;
        clock.observe(new Date(START_MS + sentMs + outMs).toUTCString(), sentMs);
        expect(START_MS + time.ms - clock.now().serverMs!).to.be.within(0, 1000 + backMs);
      }
    });
    fc.assert(property, { seed: 1 });
  });

  it('is forgotten after a minute, in which the two clocks may have drifted', () => {
    const { time, clock } = setUp();
    clock.observe(new Date(START_MS).toISOString(), 0);
    time.ms = 59_000;
    expect(clock.now().serverMs).to.equal(START_MS + 59_000);
    time.ms = 60_000;
    expect(clock.now().serverMs).to.equal(undefined);
  });

  it('follows a clock that is set back', () => {
    const { clock } = setUp();
    clock.observe(new Date(START_MS + 60_000).toUTCString(), 0);
    clock.observe(new Date(START_MS).toUTCString(), 0);
    expect(clock.now().serverMs).to.equal(START_MS);
  });
});
