import { expect } from 'chai';
import {
  clientsOf,
  otherLiveClients,
  withClients,
} from '../../../shared/heartbeat/rules/clients.js';
import { withAnnotation } from '../../../shared/kube/objects.js';
import { claimAgainst, withCurrentClaims, withoutClients } from '../../../shared/lease/claims.js';
import { CLIENTS_ANNOTATION, OWNER_LABEL } from '../../../shared/lease/labels.js';
import { released, renewed } from '../../../shared/lease/transitions.js';
import { at, sample } from './samples.js';

/** An owner with a ttl of 30s that was last written at second `written`. */
const listing = (written: number, clients: unknown) =>
  sample(
    written,
    {},
    {
      labels: { [OWNER_LABEL]: 'true' },
      annotations: {
        [CLIENTS_ANNOTATION]: typeof clients === 'string' ? clients : JSON.stringify(clients),
      },
    },
  );
const ms = (seconds: number) => at(seconds).wallMs;
const me = { clientId: 'me' };

describe('the claim of a hold that has ended', () => {
  it('is not cut short by the end of a later, shorter hold', () => {
    const ended = (lease, leaseDurationSeconds: number) =>
      withoutClients({
        ...withAnnotation(lease, CLIENTS_ANNOTATION, '{"a":null}'),
        spec: { ...lease.spec, leaseDurationSeconds },
      });
    const first = listing(0, {});
    const twice = ended(ended(first, 3600), 3);
    expect(claimAgainst(withCurrentClaims(twice, at(600)), first)).to.equal('ousted');
    expect(claimAgainst(withCurrentClaims(twice, at(3700)), first)).to.equal(undefined);
  });
});

describe('the clients of a Lease', () => {
  const cases = [
    ['the last writer, within its ttl', listing(-32, { a: null }), me, at(0), ['a']],
    ['the last writer, past its ttl', listing(-34, { a: null }), me, at(0), []],
    [
      'the same, if the API server has not told its time',
      listing(-34, { a: null }),
      me,
      { ...at(0), serverMs: undefined },
      ['a'],
    ],
    [
      'one that fell silent beside another',
      listing(0, { a: ms(-34), b: ms(-5), me: null }),
      me,
      at(0),
      ['b'],
    ],
    [
      'the same, after our own outage',
      listing(0, { a: ms(-99), me: null }),
      { ...me, wasCutOff: true },
      at(0),
      ['a'],
    ],
    ['a list that is no JSON', listing(0, '{'), me, at(0), []],
    ['a time that is no number', listing(0, { a: 'soon' }), me, at(0), ['a']],
  ] as const;
  for (const [title, lease, writer, now, expected] of cases) {
    it(`are [${expected}] for ${title}`, () => {
      expect([...otherLiveClients(lease, writer, now).keys()]).to.eql(expected);
    });
  }

  it("are dated by the API server's record of their write, and by no client's clock", () => {
    const next = withClients(listing(-5, { a: null }), me, { ...at(0), wallMs: 0 });
    expect([...clientsOf(next)]).to.eql([
      ['a', ms(-5)],
      ['me', null],
    ]);
  });

  it('leave an empty list after a clean end, until the next write', () => {
    const left = withClients(withClients(listing(0, {}), me, at(0)), me, at(0), true);
    expect(left.metadata.annotations).to.eql({ [CLIENTS_ANNOTATION]: '{}' });
    expect(renewed(left, 0).metadata.annotations).to.eql({});
  });

  it('gain nobody by a single write, which drops the dead, and end with the hold', () => {
    expect(withClients(listing(-99, { a: null }), {}, at(0)).metadata.annotations).to.eql({});
    expect(clientsOf(released(listing(0, { a: null }), 0)).size).to.equal(0);
  });

  it('are 100 at most', () => {
    const many = Object.fromEntries(Array.from({ length: 500 }, (_, id) => [`c${id}`, ms(0) - id]));
    const ids = [...clientsOf(withClients(listing(0, many), me, at(0))).keys()];
    expect(ids).to.have.length(100).and.include.members(['c0', 'me']);
  });
});
