import { expect } from 'chai';
import fc from 'fast-check';
import { mayBack, stamped } from '../../../shared/subjects/pod/rules/stamp.js';
import type { Labels, Metadata } from '../../../shared/kube/objects.js';
import { backingOf, isKind } from '../../../shared/lease/kind.js';
import {
  MANAGED_BY_LABEL,
  POD_BACKED_LABEL,
  REAP_LABEL,
  USED_AS_LOCK_ANNOTATION,
} from '../../../shared/lease/labels.js';
import { consentOf } from '../../../shared/subjects/rules/consent.js';
import { podOwner, sample, SEEDED } from './samples.js';

const reap = (value?: string): Labels => (value === undefined ? {} : { [REAP_LABEL]: value });
const backed = (value: string) => ({ labels: { [POD_BACKED_LABEL]: value } });
const USED_AS_LOCK = { annotations: { [USED_AS_LOCK_ANNOTATION]: 'true' } };
const owners = (...ownerReferences: ReturnType<typeof podOwner>[]) => ({ ownerReferences });

describe('backing pod web', () => {
  const cases: [string, boolean, string | undefined, Partial<Metadata>?, string?][] = [
    ['no holder', true, undefined],
    ['its own name as holder', true, 'web'],
    ['another holder', false, 'bob'],
    ['a holder that starts like the pod', false, 'web_abc'],
    ['another holder and the label', true, 'bob', backed('true')],
    ['another holder, when the pod consents', true, 'bob', {}, 'evict'],
    ['another holder, when the pod is kept', false, 'bob', {}, 'false'],
    ['the label set to false', false, undefined, backed('false'), 'true'],
    ['a past as a lock, though the pod consents', false, 'web', USED_AS_LOCK, 'true'],
    ['this pod as owner', true, undefined, owners(podOwner('pod-1'))],
    ['an earlier pod as owner', false, undefined, owners(podOwner('pod-0'))],
    ['another pod as owner', false, undefined, owners(podOwner('pod-1', 'web-1'))],
    ['a second owner', false, undefined, owners(podOwner('pod-1'), podOwner('x', 'y'))],
  ];
  for (const [title, expected, holderIdentity, metadata, consent] of cases) {
    it(`is ${expected ? 'open' : 'closed'} to a Lease with ${title}`, () => {
      const backing = backingOf(sample(0, { holderIdentity }, metadata));
      expect(mayBack(backing, { uid: 'pod-1', labels: reap(consent) })).to.equal(expected);
    });
  }

  it('is not assumed of a lock that its holder has tied to a pod', () => {
    expect(isKind(sample(0, {}, owners(podOwner('pod-1'))), 'pod')).to.equal(false);
  });

  it("is stamped once, and leaves the Lease's own labels and spec", () => {
    const labels = fc.dictionary(fc.constantFrom('a', 'b', MANAGED_BY_LABEL), fc.string());
    const property = fc.property(labels, labels, (own, extra) => {
      const lease = sample(0, {}, { labels: own });
      const once = stamped(lease, 'pod-1', extra);
      expect(isKind(once, 'pod')).to.equal(true);
      expect(once.metadata.ownerReferences).to.eql([podOwner('pod-1')]);
      expect(once.metadata.labels).to.include({ ...extra, ...own });
      expect(once.spec).to.eql(lease.spec);
      expect(stamped(once, 'pod-1', extra)).to.eql(once);
    });
    fc.assert(property, SEEDED);
  });
});

describe('consent', () => {
  for (const [pod, namespace, expected] of [
    [undefined, undefined, 'none'],
    ['true', undefined, 'delete'],
    [undefined, 'evict', 'evict'],
    ['true', 'false', 'delete'],
    ['evict', 'true', 'evict'],
    ['false', 'true', 'none'],
    ['True', 'true', 'none'],
    ['', 'true', 'none'],
  ]) {
    it(`is ${expected} when the pod says "${pod}" and its Namespace "${namespace}"`, () => {
      expect(consentOf({ labels: reap(pod) }, reap(namespace))).to.equal(expected);
    });
  }
});
