import { expect } from 'chai';
import fc from 'fast-check';
import { backingOf } from '../../../shared/lease/kind.js';
import { MANAGED_BY_LABEL, POD_BACKED_LABEL, REAP_LABEL } from '../../../shared/lease/labels.js';
import type { Lease } from '../../../shared/lease/lease.js';
import { decide } from '../../../webhook/admission/decision.js';
import { parseReview } from '../../../webhook/admission/review.js';

const NAMESPACE = { name: 'ci' };
const optional = <T>(value: fc.Arbitrary<T>) => fc.option(value, { nil: undefined });
const labels = optional(
  fc.dictionary(
    fc.constantFrom(POD_BACKED_LABEL, REAP_LABEL, MANAGED_BY_LABEL, 'team', 'a~b/c'),
    fc.constantFrom('true', 'false', 'evict', ''),
  ),
);
const owner = fc.record({
  apiVersion: fc.constant('v1'),
  kind: fc.constantFrom('Pod', 'Node'),
  name: fc.constantFrom('web', 'db'),
  uid: fc.constantFrom('p1', 'p0'),
});
const leases = fc.record({
  metadata: fc.record({
    name: fc.constant('web'),
    labels,
    ownerReferences: optional(fc.array(owner, { maxLength: 2 })),
  }),
  spec: optional(fc.record({ holderIdentity: fc.constantFrom('', 'web', 'web_1') })),
});

describe('the admission decision', () => {
  it('only adds, names only this pod, and changes nothing on a second pass', () => {
    let stamps = 0;
    const property = fc.property(leases, labels, (lease: Lease, podLabels) => {
      const pod = { name: 'web', uid: 'p1', labels: podLabels };
      const { patch = [] } = decide(lease, pod, NAMESPACE, { team: 'a' });
      if (patch.length === 0) return;
      stamps++;
      const changes = patch.map(({ path, value }) => [path.replace('/metadata/', ''), value]);
      const after = { ...lease, metadata: { ...lease.metadata, ...Object.fromEntries(changes) } };
      expect(backingOf(after)).to.include({ labelled: true, excluded: false, podUid: 'p1' });
      expect(lease.metadata.labels?.[POD_BACKED_LABEL]).not.to.equal('false');
      expect(after.metadata.labels).to.include({
        ...lease.metadata.labels,
        [POD_BACKED_LABEL]: 'true',
      });
      expect(after.metadata.ownerReferences).to.include.deep.members(
        lease.metadata.ownerReferences ?? [],
      );
      expect(decide(after, pod, NAMESPACE, { team: 'a' })).to.deep.include({
        outcome: 'unchanged',
        patch: [],
      });
    });
    fc.assert(property, { seed: 1, numRuns: 1000 });
    expect(stamps).to.be.above(100);
  });

  it('stamps nothing in a namespace that opts out', () => {
    const namespace = { ...NAMESPACE, labels: { [POD_BACKED_LABEL]: 'false' } };
    const pod = { name: 'web', uid: 'p1' };
    expect(decide({ metadata: { name: 'web' } }, pod, namespace, {})).to.deep.equal({
      outcome: 'skipped',
    });
  });

  it('reads a review whose Lease holds any JSON at all', () => {
    const json = fc.jsonValue({ maxDepth: 2 });
    const property = fc.property(
      json,
      optional(json),
      optional(json),
      (spec, labels, ownerReferences) => {
        const object = { kind: 'Lease', metadata: { name: 'web', labels, ownerReferences }, spec };
        const request = { uid: 'u', operation: 'CREATE', object };
        const body = JSON.stringify({
          apiVersion: 'admission.k8s.io/v1',
          kind: 'AdmissionReview',
          request,
        });
        const { uid, lease } = parseReview(body)!;
        expect(uid).to.equal('u');
        if (lease)
          expect(() => decide(lease, { name: 'web', uid: 'p1' }, NAMESPACE, {})).not.to.throw();
      },
    );
    fc.assert(property, { seed: 1, numRuns: 500 });
  });
});
