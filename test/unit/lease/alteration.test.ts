import { expect } from 'chai';
import { withAnnotation, withLabels } from '../../../shared/kube/objects.js';
import { alterationOf } from '../../../shared/lease/alteration.js';
import { POD_BACKED_LABEL, REASON_ANNOTATION } from '../../../shared/lease/labels.js';
import type { LeaseSpec } from '../../../shared/lease/lease.js';
import { claimed } from '../../../shared/lock/rules/hold.js';
import { scheduleFor, scheduleWithin } from '../../../shared/lock/rules/schedule.js';
import { microTime } from '../../../shared/time/now.js';

const spec = { holder: 'a', ttlSeconds: 60, reason: 'why' };
const sent = claimed(undefined, { namespace: 'ns', name: 'x', spec }, 0, false, 10_000);
const withSpec = (fields: LeaseSpec) => ({ ...sent, spec: { ...sent.spec, ...fields } });

describe('a write that was stored', () => {
  for (const [title, stored, minTtlSeconds, how] of [
    ['as it was sent', sent, undefined, undefined],
    ['with a longer ttl', withSpec({ leaseDurationSeconds: 61 }), undefined, undefined],
    ['with a later renewTime', withSpec({ renewTime: microTime(12_000) }), undefined, undefined],
    ['without its reason', withAnnotation(sent, REASON_ANNOTATION), undefined, undefined],
    ['with a ttl that a renewer can keep', withSpec({ leaseDurationSeconds: 5 }), 5, undefined],
    ['with a ttl that a renewer cannot keep', withSpec({ leaseDurationSeconds: 4 }), 5, '4s'],
    ['with a shorter ttl', withSpec({ leaseDurationSeconds: 59 }), undefined, '59s, not 60s'],
    ['with no holder', withSpec({ holderIdentity: undefined }), 0, 'holder ""'],
    ['with no acquireTime', withSpec({ acquireTime: undefined }), 0, 'acquireTime'],
    ['with an old renewTime', withSpec({ renewTime: microTime(0) }), 0, 'renewTime'],
    ["as a pod's Lease", withLabels(sent, { [POD_BACKED_LABEL]: 'true' }), 0, 'heartbeat'],
  ] as const) {
    it(`${title} ${how ? 'is refused' : 'will do'}`, () => {
      if (how) expect(alterationOf(sent, stored, minTtlSeconds)).to.include(how);
      else expect(alterationOf(sent, stored, minTtlSeconds)).to.equal(undefined);
    });
  }

  it('shortens a schedule only if its ttl is shorter', () => {
    const schedule = scheduleFor(60, 30_000);
    for (const ttlSeconds of [undefined, 60, 61])
      expect(scheduleWithin(schedule, ttlSeconds)).to.equal(schedule);
    expect(scheduleWithin(schedule, 5)).to.eql(scheduleFor(5));
  });
});
