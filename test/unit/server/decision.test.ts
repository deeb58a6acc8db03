import { expect } from 'chai';
import fc from 'fast-check';
import type { Metadata } from '../../../shared/kube/objects.js';
import {
  ARMED_LABEL,
  NAMESPACE_LEASE,
  POD_BACKED_LABEL,
  REAP_LABEL,
} from '../../../shared/lease/labels.js';
import type { Lease, LeaseSpec } from '../../../shared/lease/lease.js';
import { decideCollection, decideReap, type ReapFacts } from '../../../shared/reaping/decision.js';
import { recordLease, renewedSinceCreation } from '../../../shared/reaping/records.js';
import { forNamespace } from '../../../shared/subjects/namespace/rules/mark.js';
import type { Consent } from '../../../shared/subjects/rules/consent.js';
import type { PodRecord } from '../../../shared/subjects/rules/reaping.js';
import { microTime, type Now } from '../../../shared/time/now.js';

const EPOCH_MS = Date.UTC(2030, 0, 1);
const HOUR = 3600;
const RULES = { maxSkewMs: 2000, missingLeaseGraceMs: 600_000 };
const iso = (seconds: number) => new Date(EPOCH_MS + seconds * 1000).toISOString();
const owner = (uid: string) => [{ apiVersion: 'v1', kind: 'Pod', name: 'web', uid }];
const specWrite = (seconds: number) => ({ time: iso(seconds), fieldsV1: { 'f:spec': {} } });

function at(seconds: number): Now {
  const monotonicMs = seconds * 1000;
  return { monotonicMs, wallMs: 0, serverMs: EPOCH_MS + monotonicMs };
}

/** Stamped for pod `p1`, lasts 30 s, and was last renewed at `seconds`. */
function leaseAt(seconds: number, spec: LeaseSpec = {}, metadata: Partial<Metadata> = {}): Lease {
  return {
    metadata: {
      name: 'web',
      uid: 'l1',
      creationTimestamp: iso(-9 * HOUR),
      labels: { [POD_BACKED_LABEL]: 'true' },
      ownerReferences: owner('p1'),
      managedFields: [specWrite(seconds)],
      ...metadata,
    },
    spec: { leaseDurationSeconds: 30, renewTime: microTime(EPOCH_MS + seconds * 1000), ...spec },
  };
}

const seen = (spec?: LeaseSpec, metadata?: Partial<Metadata>) =>
  recordLease(leaseAt(0, spec, metadata), undefined, 0);
const POD: PodRecord = { uid: 'p1', consent: 'delete', terminating: false, observedAtMs: 0 };
const pod = (changes: Partial<PodRecord>) => ({ ...POD, ...changes });
const saying = (consent?: string) => ({
  name: 'ci',
  labels: consent ? { [REAP_LABEL]: { delete: 'true', none: 'false' }[consent] ?? consent } : {},
});
const FACTS: ReapFacts = {
  pod: POD,
  namespace: saying(),
  lease: seen(),
  writableSinceMs: -1e9,
};
const BY_NAMESPACE = { pod: pod({ consent: undefined }), namespace: saying('delete') } as const;
const BARE = { labels: {}, ownerReferences: [] };

/** Follows the verdicts' own waits from time 0, as the reaper does. */
function fate(changes: Partial<ReapFacts>) {
  for (let seconds = 0; ;) {
    const decision = decideReap('pod', { ...FACTS, ...changes }, RULES, at(seconds));
    if (decision.kind === 'spare') return decision.why;
    if (decision.kind === 'reap') return `${decision.action} at ${seconds}s: ${decision.reason}`;
    seconds += decision.remainingMs / 1000;
  }
}

describe("the reaper's judgement", () => {
  const long = { leaseDurationSeconds: HOUR };
  const old = leaseAt(-2 * HOUR, long);
  const relabelled = leaseAt(-2 * HOUR, long, {
    managedFields: [specWrite(-2 * HOUR), { time: iso(-60) }],
  });
  const rows: [string, Partial<ReapFacts>, string][] = [
    ['a consenting pod', {}, 'delete at 30s: expired'],
    [
      'a pod that asks for eviction',
      { pod: pod({ consent: 'evict' }), namespace: saying('delete') },
      'evict at 30s: expired',
    ],
    ['a pod in a consenting namespace', BY_NAMESPACE, 'delete at 30s: expired'],
    ['a pod for which nobody consents', { pod: pod({ consent: undefined }) }, 'no consent'],
    [
      'a pod that overrules its namespace',
      { ...BY_NAMESPACE, pod: pod({ consent: 'none' }) },
      'no consent',
    ],
    ['a pod that consents, under a veto', { namespace: saying('never') }, 'vetoed'],
    ['a pause that ends at 100s', { pausedUntilMs: 100_000 }, 'delete at 130s: expired'],
    [
      'a pause, and no Lease',
      { pausedUntilMs: 700_000, lease: undefined },
      'delete at 1000s: missing-lease',
    ],
    ['a brake that lets go at 100s', { brakedUntilMs: 100_000 }, 'delete at 130s: expired'],
    [
      'a brake, and a Lease that nobody was renewing',
      { brakedUntilMs: 100_000, lease: seen({}, { creationTimestamp: iso(0) }) },
      'delete at 30s: expired',
    ],
    ['a terminating pod', { pod: pod({ terminating: true }) }, 'terminating'],
    [
      'a Lease with no duration',
      { lease: seen({ leaseDurationSeconds: undefined }) },
      'delete at 60s: expired',
    ],
    [
      'a Lease that kept its owner and lost its labels',
      { lease: seen({}, { labels: {} }) },
      'delete at 30s: expired',
    ],
    [
      'a Lease renewed next year',
      { lease: seen({ renewTime: iso(9000 * HOUR) }) },
      'delete at 30s: expired',
    ],
    [
      'a Lease renewed by a slow clock',
      { lease: seen({ renewTime: iso(-HOUR) }) },
      'delete at 30s: expired',
    ],
    ['no Lease, on a labelled pod', { lease: undefined }, 'delete at 600s: missing-lease'],
    ['no Lease, in a consenting namespace', { ...BY_NAMESPACE, lease: undefined }, 'no Lease'],
    [
      "an earlier pod's Lease",
      { pod: pod({ uid: 'p2', observedAtMs: 5000 }) },
      'delete at 605s: missing-lease',
    ],
    [
      "an earlier pod's Lease, in a consenting namespace",
      { ...BY_NAMESPACE, lease: seen({}, { ownerReferences: owner('p0') }) },
      'no Lease',
    ],
    [
      'a lock that the pod owns, in a consenting namespace',
      { ...BY_NAMESPACE, lease: seen({ holderIdentity: 'x' }, { labels: {} }) },
      'no Lease',
    ],
    [
      'an unstamped Lease renewed at 100s',
      { lease: recordLease(leaseAt(100, {}, BARE), undefined, 100_000) },
      'delete at 700s: missing-lease',
    ],
    [
      'an unstamped Lease that outlasts the grace',
      { lease: seen(long, BARE) },
      'delete at 3600s: missing-lease',
    ],
    ['writes that work again at 20s', { writableSinceMs: 20_000 }, 'delete at 50s: expired'],
    [
      'a long Lease that a new leader finds expired',
      { lease: recordLease(old, undefined, 0), writableSinceMs: 0 },
      'delete at 300s: expired',
    ],
    [
      'an old Lease that was stamped a minute ago',
      { lease: recordLease(relabelled, undefined, 0) },
      'delete at 3543s: expired',
    ],
    [
      'a renewal that we saw arrive with old times',
      { lease: recordLease(old, seen(long), 0) },
      'delete at 3600s: expired',
    ],
    [
      'an owner that we saw arrive',
      { lease: recordLease(leaseAt(0), seen({}, BARE), 20_000) },
      'delete at 50s: expired',
    ],
    [
      'an annotation that we saw arrive',
      { lease: recordLease(leaseAt(0, {}, { annotations: { a: 'b' } }), seen(), 20_000) },
      'delete at 30s: expired',
    ],
  ];
  for (const [what, changes, expected] of rows) {
    it(`${what}: ${expected}`, () => expect(fate(changes)).to.equal(expected));
  }

  it("waits out a ttl that it has not yet watched, though the API server's clock jumps an hour", () => {
    const jumped = { ...at(10), serverMs: at(HOUR).serverMs };
    expect(decideReap('pod', FACTS, RULES, jumped)).to.include({
      kind: 'wait',
      remainingMs: 20_000,
    });
  });

  it('never reaps without consent, within a ttl of a renewal that it saw, or soon after an outage', () => {
    const consent = fc.constantFrom<Consent | undefined>('delete', 'evict', 'none', undefined);
    const time = fc.integer({ min: 0, max: 1000 });
    const world = fc.record({
      own: consent,
      namespaceConsent: consent,
      ownerUid: fc.constantFrom('p1', 'p0'),
      ttl: fc.integer({ min: 1, max: 700 }),
      claimedTime: fc.integer({ min: -HOUR, max: HOUR }),
      renewed: time,
      writable: time,
      now: fc.integer({ min: 0, max: 2000 }),
    });
    let reaps = 0;
    const property = fc.property(
      world,
      ({ own, namespaceConsent, ownerUid, ttl, claimedTime, renewed, writable, now }) => {
        const renewal = leaseAt(
          claimedTime,
          { leaseDurationSeconds: ttl, holderIdentity: 'web' },
          { ownerReferences: owner(ownerUid) },
        );
        const lease = recordLease(renewal, seen(), renewed * 1000);
        const facts = {
          pod: pod({ consent: own }),
          namespace: saying(namespaceConsent),
          lease,
          writableSinceMs: writable * 1000,
        };
        const decision = decideReap('pod', facts, RULES, at(now));
        if (decision.kind !== 'reap') return;
        reaps++;
        expect(decision.action)
          .to.equal(own ?? namespaceConsent)
          .and.not.equal('none');
        expect(now - renewed).to.be.at.least(ownerUid === 'p1' ? ttl : 600);
        expect(now - writable).to.be.at.least(Math.min(ttl, 300));
        if (ownerUid !== 'p1') expect(own).not.to.equal(undefined);
      },
    );
    fc.assert(property, { seed: 1, numRuns: 3000 });
    expect(reaps).to.be.above(100);
  });

  it("collects another program's Lease after twice its duration, by either proof", () => {
    const msUntilCollectable = (...args: Parameters<typeof decideCollection>) =>
      decideCollection(...args).remainingMs;
    const member = (seconds: number) =>
      recordLease(leaseAt(seconds, { holderIdentity: 'x' }, BARE), undefined, 0);
    expect(msUntilCollectable(member(-50), FACTS, RULES, at(0))).to.equal(13_000);
    expect(msUntilCollectable(member(0), FACTS, RULES, at(0))).to.equal(60_000);
    expect(msUntilCollectable(member(-HOUR), { writableSinceMs: -5000 }, RULES, at(0))).to.equal(
      25_000,
    );
  });

  it('keeps little of a Lease of megabytes, and still sees any change to it', () => {
    const huge = (last: string) => 'x'.repeat(1_400_000) + last;
    const record = (holder: string, uid: string, previous?) =>
      recordLease(
        leaseAt(0, { holderIdentity: huge(holder) }, { ownerReferences: owner(huge(uid)) }),
        previous,
        0,
      );
    const first = record('a', 'a');
    expect(JSON.stringify(first)).to.have.length.below(600);
    expect(record('a', 'a', first)).to.equal(first);
    expect([record('b', 'a', first), record('a', 'b', first)]).not.to.include(first);
  });

  it("counts a renewal as the pod's only if it was stamped in a later second than the pod", () => {
    const created = { metadata: { name: 'web', creationTimestamp: iso(0) } };
    const leases = [leaseAt(-1), leaseAt(0), leaseAt(1), leaseAt(1, {}, { managedFields: [] })];
    expect(leases.map((lease) => renewedSinceCreation(lease, created))).to.deep.equal([
      false,
      false,
      true,
      false,
    ]);
  });
});

describe("the reaper's judgement of a Namespace", () => {
  const naming = (uid: string, metadata: Partial<Metadata> = {}) => {
    const lease = leaseAt(
      0,
      { holderIdentity: NAMESPACE_LEASE },
      { name: NAMESPACE_LEASE, ...metadata },
    );
    return recordLease(forNamespace(lease, uid), undefined, 0);
  };
  const armed = (labels = {}, more = {}) => ({
    namespace: { name: 'pr-1', uid: 'n1', labels: { [ARMED_LABEL]: 'n1', ...labels }, ...more },
  });
  const rows: [string, object, string | number][] = [
    ['an armed one', {}, 30],
    ['writes that work again at 20s', { writableSinceMs: 20_000 }, 50],
    ['a pause that ends at 100s', { pausedUntilMs: 100_000 }, 130],
    ['a brake that lets go at 100s', { brakedUntilMs: 100_000 }, 130],
    ['a terminating one', armed({}, { deletionTimestamp: iso(0) }), 'terminating'],
    ['a veto', armed({ [REAP_LABEL]: 'never' }), 'vetoed'],
    ['one that was kept', armed({ [REAP_LABEL]: 'false' }), 'kept'],
    ["another's mark", armed({ [ARMED_LABEL]: 'n0' }), 'not armed'],
    ["the cluster's own", armed({}, { name: 'kube-flannel' }), 'protected'],
    ["a server's own", { isServers: true }, 'protected'],
    ['no Lease', { lease: undefined }, 'no Lease'],
    ["another's Lease", { lease: naming('n0') }, 'no Lease'],
    [
      'a Lease that is being deleted',
      { lease: naming('n1', { deletionTimestamp: iso(0) }) },
      'no Lease',
    ],
  ];
  for (const [what, changes, expected] of rows) {
    it(`${what}: ${typeof expected === 'number' ? `deleted at ${expected}s` : expected}`, () => {
      const facts = { ...FACTS, ...armed(), isServers: false, lease: naming('n1'), ...changes };
      let seconds = 0;
      let decision = decideReap('namespace', facts, RULES, at(0));
      while (decision.kind === 'wait')
        decision = decideReap(
          'namespace',
          facts,
          RULES,
          at((seconds += decision.remainingMs / 1000)),
        );
      expect(decision.kind === 'spare' ? decision.why : seconds).to.equal(expected);
    });
  }
});
