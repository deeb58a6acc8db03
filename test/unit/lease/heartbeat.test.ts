import { expect } from 'chai';
import fc from 'fast-check';
import { ttlFor } from '../../../shared/heartbeat/rules/terms.js';
import { leaseKindOf, newLease } from '../../../shared/lease/kind.js';
import { KIND_LABEL, POD_BACKED_LABEL } from '../../../shared/lease/labels.js';
import type { Lease } from '../../../shared/lease/lease.js';
import { PRODUCT } from '../../../shared/product.js';
import { checkAllowed, Refusal } from '../../../shared/store/errors.js';
import { openSubject } from '../../../shared/subjects/index.js';
import { owning } from '../../../shared/subjects/owner/rules/ownership.js';
import { stamped } from '../../../shared/subjects/pod/rules/stamp.js';
import { at, podOwner, sample, SEEDED, seen, specEntry, timeAt } from './samples.js';

const backing = (uid: string) => ({
  labels: { [POD_BACKED_LABEL]: 'true' },
  ownerReferences: [podOwner(uid)],
});

/** What the first write would be. The pod is `pod-1`, and `deleted` gets what it deletes first. */
async function written({ forPod = false, ...terms }, lease?: Lease, deleted: Lease[] = []) {
  const client = {
    clock: { sleep: () => expect.fail('it has nothing to wait for') },
    now: () => at(0),
    pods: () => ({ get: async () => ({ metadata: { name: 'web', uid: 'pod-1' } }) }),
    leases: () => ({ delete: async (old: Lease) => deleted.push(old) }),
  } as never;
  const named = forPod
    ? { kind: 'pod', name: 'web', reap: false }
    : { kind: 'member', name: 'web' };
  const subject = await openSubject(client, named as never, { namespace: 'ci', ...terms });
  const found = lease && seen(lease);
  return subject.next({ seen: found, ttlSeconds: ttlFor(terms, found, at(0)), call: {} });
}

const failure = (writing: Promise<unknown>) =>
  writing.then(
    () => expect.fail(),
    (error) => error,
  );

describe('creating or renewing', () => {
  it('holds a new Lease in its own name, or for a pod in none, and says what it is', async () => {
    const member = await written({});
    expect(member.spec).to.include({ holderIdentity: 'web', leaseDurationSeconds: 60 });
    expect(member.metadata.labels).to.eql({ [KIND_LABEL]: 'member' });
    const forPod = await written({ forPod: true });
    expect(forPod.spec).to.eql({ leaseDurationSeconds: 60, renewTime: timeAt(0) });
    expect(forPod.metadata.ownerReferences).to.eql([podOwner('pod-1')]);
    expect(forPod.metadata.labels).to.include({ [KIND_LABEL]: 'pod' });
  });

  it("takes another holder's Lease only once it is free or proven expired", async () => {
    expect(await failure(written({ force: true }, sample(0)))).to.include({ code: 'BUSY' });
    for (const lease of [sample(-33), sample(0, { holderIdentity: '' })])
      expect((await written({}, lease)).spec).to.include({
        holderIdentity: 'web',
        leaseDurationSeconds: 60,
      });
  });

  it("tells an earlier pod's Lease from somebody's lock", async () => {
    const earlier = sample(0, {}, backing('pod-0'));
    const deleted: Lease[] = [];
    const replacement = await written({ forPod: true }, earlier, deleted);
    expect(deleted).to.eql([earlier]);
    expect(replacement.metadata.uid).to.equal(undefined);
    const refused = await failure(written({ forPod: true, force: true }, sample(-999)));
    expect(refused).to.be.instanceOf(Refusal);
  });

  it("needs force for another program's Lease in a system namespace", () => {
    const metadata = { namespace: 'kube-system', managedFields: [specEntry('kubelet', 0)] };
    const lease = sample(0, { holderIdentity: 'web' }, metadata);
    expect(() => checkAllowed(lease, 'beat', false)).to.throw(Refusal);
    expect(() => checkAllowed(lease, 'beat', true)).to.not.throw();
  });

  it('keeps the fields that it does not know', async () => {
    const strategy = { holderIdentity: 'web', strategy: 'OldestEmulationVersion' };
    const lease = await written(
      { labels: { a: '1' } },
      sample(-5, strategy, { labels: { b: '2' } }),
    );
    expect(lease.spec).to.include(strategy);
    expect(lease.metadata.labels).to.eql({ a: '1', b: '2' });
  });

  it('shortens a shared Lease only if it is proven expired, or by force', async () => {
    const seconds = fc.integer({ min: 1, max: 60 });
    const property = fc.asyncProperty(
      seconds,
      seconds,
      fc.boolean(),
      fc.boolean(),
      async (ttl, silent, force, forPod) => {
        const lease = sample(-silent, { holderIdentity: 'web' }, forPod ? backing('pod-1') : {});
        const { spec } = await written({ ttlSeconds: ttl, force, forPod }, lease);
        expect(spec?.leaseDurationSeconds).to.equal(
          force || silent >= 33 ? ttl : Math.max(ttl, 30),
        );
      },
    );
    await fc.assert(property, SEEDED);
  });
});

describe('what a Lease is', () => {
  const optOut = { [POD_BACKED_LABEL]: 'false' };
  const labelledBy = (manager: string) => [
    specEntry(PRODUCT, 0),
    { manager, fieldsV1: { 'f:metadata': { 'f:labels': { [`f:${POD_BACKED_LABEL}`]: {} } } } },
  ];
  const free = (metadata) => sample(0, { holderIdentity: '', leaseTransitions: 3 }, metadata);
  const rows: [string, Lease, string][] = [
    ['one that says so', free({ labels: { [KIND_LABEL]: 'lock' } }), 'lock'],
    [
      'one that opts out of stamping',
      free({ labels: { [KIND_LABEL]: 'member', ...optOut } }),
      'member',
    ],
    ["an earlier release's", free({ labels: optOut, managedFields: labelledBy(PRODUCT) }), 'lock'],
    [
      "another program's that opts out",
      free({ labels: optOut, managedFields: labelledBy('other') }),
      'foreign',
    ],
    ['one of a kind that we do not know', free({ labels: { [KIND_LABEL]: 'future' } }), 'foreign'],
    ['a member that was given objects', owning(newLease('member', 'ci', 'web'), []), 'owner'],
    ['a member that was stamped', stamped(newLease('member', 'ci', 'web'), 'pod-1'), 'pod'],
  ];
  for (const [title, lease, kind] of rows) {
    it(`${title}: ${kind}`, () => expect(leaseKindOf(lease)).to.equal(kind));
  }
});
