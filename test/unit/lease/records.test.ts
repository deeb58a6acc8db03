import { expect } from 'chai';
import fc from 'fast-check';
import { withAnnotation, withMetadata } from '../../../shared/kube/objects.js';
import * as labels from '../../../shared/lease/labels.js';
import { isExclusive } from '../../../shared/lease/lease.js';
import { keyedName } from '../../../shared/lock/key.js';
import { recentHoldersOf, withEnding } from '../../../shared/lock/rules/history.js';
import { claimed, givenUp, renewedByStep } from '../../../shared/lock/rules/hold.js';
import { successesOf, withSuccess } from '../../../shared/lock/rules/once.js';
import { broken, isStopping } from '../../../shared/lock/rules/placeholders.js';
import { stepsOf } from '../../../shared/lock/rules/steps.js';
import { isName } from '../../../shared/text/names.js';

const RELEASED = { how: 'released' } as const;
const held = (current?, holder = 'a', more = {}) => {
  const claim = { namespace: 'ns', name: 'x', spec: { holder, ttlSeconds: 60, reason: holder } };
  return withMetadata(claimed(current, { ...claim, ...more }, 0, false, 0), { uid: 'u' });
};

describe("a lock's records", () => {
  it('keep the last 10 holders, each within a limit', () => {
    let lease;
    for (let index = 0; index < 12; index++)
      lease = givenUp(held(lease, `${index} `.padEnd(1024, 'x')), RELEASED, 0);
    expect(recentHoldersOf(lease).map(({ holder }) => parseInt(holder))).to.eql([
      11, 10, 9, 8, 7, 6, 5, 4, 3, 2,
    ]);
    expect(lease.metadata.annotations[labels.HISTORY_ANNOTATION]).to.have.length.below(6000);
  });

  it('add no holder to a Lease whose annotations are nearly full, nor for a placeholder', () => {
    for (const lease of [
      withAnnotation(held(), 'big', 'x'.repeat(262_000)),
      broken(held(), 'b', undefined, 0),
    ])
      expect(withEnding(lease, RELEASED, 0)).to.equal(lease);
  });

  it('can be written whatever text their annotations held', () => {
    const keys = [labels.HISTORY_ANNOTATION, labels.ONCE_ANNOTATION, labels.STEPS_ANNOTATION];
    const odd = fc.constantFrom('[null]', '[{"holder":1,"how":"lost"}]', 'null', '[');
    const property = fc.property(fc.oneof(fc.string(), fc.json(), odd), (text) => {
      const lease = keys.reduce((next, key) => withAnnotation(next, key, text), held());
      const after = withSuccess(givenUp(lease, RELEASED, 0), 'v1');
      expect(after.spec.holderIdentity).to.equal('');
      expect(recentHoldersOf(after).map(({ holder }) => holder)).to.eql(['a']);
      expect(successesOf(after)).to.include('v1');
    });
    fc.assert(property, { seed: 1 });
  });

  it('do not pass steps or a freeze on to a holder that left them in place', () => {
    const lease = renewedByStep(
      held(undefined, 'a', { next: true }),
      { id: 's', ttlSeconds: 9 },
      0,
    );
    const stopping = givenUp(lease, RELEASED, 0);
    expect([isStopping(stopping, 'a'), isExclusive(stopping)]).to.eql([true, true]);
    expect(stopping.spec.leaseDurationSeconds).to.equal(9);
    const theirs = { ...lease, spec: { ...lease.spec, holderIdentity: 'other' } };
    expect([stepsOf(theirs).size, isExclusive(theirs)]).to.eql([0, false]);
  });
});

describe("a key's lock", () => {
  it('has a name that later releases must keep', () => {
    expect(keyedName('deploy', 'feature/Foo_bar')).to.equal(
      'deploy-feature-foo-bar-db04bdd46c37a674',
    );
  });

  it('has a short, valid name of its own for every lock and text', () => {
    const texts = fc.sample(fc.string({ unit: 'binary', minLength: 1 }), { seed: 1, numRuns: 300 });
    const keys = [...new Set([...texts, 'b-c', 'c', 'C', '\ud800', '\ud801', '-'.repeat(99)])];
    const locks = ['a', 'a-b', 'a.b', 'x'.repeat(252), 'x'.repeat(253)];
    const names = locks.flatMap((lock) => keys.map((key) => keyedName(lock, key)));
    expect(new Set(names).size).to.equal(names.length);
    expect(names.filter((name) => !isName(name) || name.length > 63)).to.eql([]);
  });
});
