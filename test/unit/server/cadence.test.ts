import { expect } from 'chai';
import fc from 'fast-check';
import { CLIENTS_ANNOTATION } from '../../../shared/lease/labels.js';
import { FIELD_MANAGER } from '../../../shared/product.js';
import { recordLease, type LeaseRecord } from '../../../shared/reaping/records.js';
import { microTime } from '../../../shared/time/now.js';

const HOUR = 3600;

interface Write {
  at: number;
  ttl?: number;
  clients?: string;
  manager?: string;
}

function leaseOf({ at, ttl = 60, clients, manager = FIELD_MANAGER }: Write) {
  const time = (seconds: number) => new Date(Math.floor(seconds) * 1000).toISOString();
  return {
    metadata: {
      name: 'x',
      uid: 'u',
      creationTimestamp: time(0),
      annotations: clients ? { [CLIENTS_ANNOTATION]: clients } : undefined,
      managedFields: [{ manager, time: time(at), fieldsV1: { 'f:spec': {} } }],
    },
    spec: { leaseDurationSeconds: ttl, renewTime: microTime(at * 1000) },
  };
}

/** What a leader makes of the Lease, which has seen just these writes. */
function verdict(writes: Write[]) {
  let record: LeaseRecord | undefined;
  for (const write of writes) {
    record = recordLease(leaseOf(write), record, write.at * 1000, undefined, record !== undefined);
  }
  return record!.basis ? 'counted' : 'not counted';
}

const at = (times: number[], more: Omit<Write, 'at'> = {}) =>
  times.map((seconds) => ({ at: seconds, ...more }));
const [LISTED, LEFT] = [{ clients: '{"a":null}' }, { clients: '{}' }];

describe('what the brake takes for a heartbeat', () => {
  const long = { ttl: 6 * HOUR };
  const rows: [string, Write[], string][] = [
    ['a listed client that has not renewed yet', at([0], LISTED), 'counted'],
    ['a client that ended cleanly', [...at([0, 20, 40], LISTED), ...at([60], LEFT)], 'not counted'],
    ['the same, to a new leader', at([60], LEFT), 'not counted'],
    [
      'one write after that',
      [...at([0, 20], LISTED), ...at([40], LEFT), ...at([60])],
      'not counted',
    ],
    ['a loop after that', [...at([0], LISTED), ...at([1], LEFT), ...at([21, 41])], 'counted'],
    ['an early plugin after that', [...at([0], LISTED), ...at([1, 21, 41], LEFT)], 'counted'],
    ['a timer, after a client was killed', [...at([0, 20], LISTED), ...at([99])], 'not counted'],
    ['a timer', at([0]), 'not counted'],
    ['a burst of writes', at([0, 1, 2, 3, 4, 5]), 'not counted'],
    ['one renewal', at([0, 20]), 'not counted'],
    ['two renewals, evenly spaced', at([0, 20, 40]), 'counted'],
    ['two renewals from a busy machine', at([0, 11, 50]), 'counted'],
    ['two renewals, minutes out of step', at([0, 110, 500], { ttl: 600 }), 'not counted'],
    ['two renewals, each after it had expired', at([0, 70, 140]), 'not counted'],
    ['a loop that an outage has broken', at([0, 20, 40, 150]), 'counted'],
    ['a loop, and then a timer', [...at([0, 20, 40]), ...at([60], long)], 'not counted'],
    ['pushes about two hours apart', at([0, 2 * HOUR, 4.1 * HOUR, 6 * HOUR], long), 'not counted'],
    ['a job that runs every two hours', at([0, 2 * HOUR, 4 * HOUR + 20], long), 'counted'],
    ['a renewed Lease, to a new leader', at([40]), 'counted'],
    ['a timer and its adoption, to a new leader', at([1]), 'not counted'],
    ['a renewed Lease of hours, to a new leader', at([4 * HOUR], long), 'not counted'],
    ["the same of another program's", at([4 * HOUR], { ...long, manager: 'other' }), 'counted'],
  ];
  for (const [what, writes, expected] of rows) {
    it(`${what}: ${expected}`, () => expect(verdict(writes)).to.equal(expected));
  }

  it('counts a loop of any pace and ttl, by its second renewal or two thirds of its ttl', () => {
    const share = fc.double({ min: 0.01, max: 0.9, noNaN: true });
    const property = fc.property(fc.integer({ min: 1, max: 24 * HOUR }), share, (ttl, every) => {
      const length = 1 + Math.max(2, Math.floor(2 / 3 / every));
      const times = Array.from({ length }, (_, index) => index * every * ttl);
      expect(verdict(at(times, { ttl }))).to.equal('counted');
    });
    fc.assert(property, { seed: 1, numRuns: 300 });
  });

  it('never counts writes that all fall within a third of the ttl', () => {
    const times = fc.array(fc.double({ min: 0, max: 19.9, noNaN: true }), { maxLength: 30 });
    const property = fc.property(times, (later) => {
      expect(verdict(at([0, ...later.sort((a, b) => a - b)]))).not.to.equal('counted');
    });
    fc.assert(property, { seed: 1, numRuns: 300 });
  });
});
