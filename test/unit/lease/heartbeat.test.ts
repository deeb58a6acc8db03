import { expect } from 'chai';
import fc from 'fast-check';
import { decideHeartbeat, type HeartbeatSpec } from '../../../shared/heartbeat/rules/renewal.js';
import { POD_BACKED_LABEL } from '../../../shared/lease/labels.js';
import type { Lease } from '../../../shared/lease/lease.js';
import { checkAllowed, Refusal } from '../../../shared/store/errors.js';
import { at, podOwner, sample, SEEDED, seen, specEntry, timeAt } from './samples.js';

const backing = (uid: string) => ({
  labels: { [POD_BACKED_LABEL]: 'true' },
  ownerReferences: [podOwner(uid)],
});

function decide(spec: Partial<HeartbeatSpec>, lease?: Lease) {
  const whole = { namespace: 'ci', name: 'web', forPod: false, ...spec };
  return decideHeartbeat(whole, lease && seen(lease), { uid: 'pod-1' }, at(0));
}

function written(spec: Partial<HeartbeatSpec>, lease?: Lease) {
  const step = decide(spec, lease);
  if (step.kind !== 'write') throw new Error(`expected a write, not ${step.kind}`);
  return step.lease;
}

describe('creating or renewing', () => {
  it('holds a new Lease in its own name, or for a pod in none', () => {
    expect(written({}).spec).to.include({ holderIdentity: 'web', leaseDurationSeconds: 60 });
    const forPod = written({ forPod: true });
    expect(forPod.spec).to.eql({ leaseDurationSeconds: 60, renewTime: timeAt(0) });
    expect(forPod.metadata.ownerReferences).to.eql([podOwner('pod-1')]);
  });

  it("leaves another holder's Lease, and a free one, to the rules of a lock", () => {
    for (const lease of [sample(0), sample(-33), sample(0, { holderIdentity: '' })])
      expect(decide({ force: true }, lease)).to.eql({ kind: 'contend', holder: 'web' });
    expect(decide({ holder: 'h' })).to.eql({ kind: 'contend', holder: 'h' });
  });

  it("tells an earlier pod's Lease from somebody's lock", () => {
    expect(decide({ forPod: true }, sample(0, {}, backing('pod-0'))).kind).to.equal('other-pod');
    expect(decide({ forPod: true, force: true }, sample(-999)).kind).to.equal('unrelated');
  });

  it("needs force for another program's Lease in a system namespace", () => {
    const metadata = { namespace: 'kube-system', managedFields: [specEntry('kubelet', 0)] };
    const lease = sample(0, { holderIdentity: 'web' }, metadata);
    expect(() => checkAllowed(lease, 'beat', false)).to.throw(Refusal);
    expect(() => checkAllowed(lease, 'beat', true)).to.not.throw();
  });

  it('keeps the fields that it does not know', () => {
    const strategy = { holderIdentity: 'web', strategy: 'OldestEmulationVersion' };
    const lease = written({ labels: { a: '1' } }, sample(-5, strategy, { labels: { b: '2' } }));
    expect(lease.spec).to.include(strategy);
    expect(lease.metadata.labels).to.eql({ a: '1', b: '2' });
  });

  it('shortens a shared Lease only if it has expired, or by force', () => {
    const seconds = fc.integer({ min: 1, max: 60 });
    const property = fc.property(
      seconds,
      seconds,
      fc.boolean(),
      fc.boolean(),
      (ttl, silent, force, forPod) => {
        const lease = sample(-silent, { holderIdentity: 'web' }, forPod ? backing('pod-1') : {});
        const { spec } = written({ ttlSeconds: ttl, force, forPod }, lease);
        expect(spec?.leaseDurationSeconds).to.equal(
          force || silent >= 30 ? ttl : Math.max(ttl, 30),
        );
      },
    );
    fc.assert(property, SEEDED);
  });
});
