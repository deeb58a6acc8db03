import { expect } from 'chai';
import { withAnnotation } from '../../../shared/kube/objects.js';
import { blankLease } from '../../../shared/lease/lease.js';
import {
  dependentNamesOf,
  describeDependents,
  withoutDependents,
} from '../../../shared/subjects/owner/rules/dependent-names.js';
import { dependentKindsOf, owning } from '../../../shared/subjects/owner/rules/ownership.js';

const BLANK = blankLease('ns', 'env');
const give = (titles: string[], lease = BLANK) => owning(lease, titles);
const secrets = (length: number) => Array.from({ length }, (_, index) => `secret/s${index}`);

describe("an owner's record of its dependents", () => {
  it('has each name once, in the order of adoption, and the kind of one with no name yet', () => {
    const lease = give(['service/web', 'job.batch/'], give(['deployment.apps/web', 'service/web']));
    expect(describeDependents(lease)).to.equal(
      'deployment.apps/web, service/web and at least 1 more',
    );
    expect(dependentKindsOf(lease)).to.eql(['deployment.apps', 'job.batch', 'service']);
  });

  it('keeps 50 names, and does not count the rest twice when an adoption is repeated', () => {
    const lease = give(secrets(62), give(secrets(62)));
    expect(dependentNamesOf(lease)).to.eql(secrets(50));
    expect(describeDependents(lease)).to.match(/secret\/s49 and at least 12 more$/);
  });

  it('forgets what was kept', () => {
    const lease = withoutDependents(give(secrets(62)), ['secret/s0', 'secret/s61']);
    expect(describeDependents(lease)).to.match(/^secret\/s1, .* and at least 11 more$/);
    expect(describeDependents(withoutDependents(lease, secrets(62)))).to.equal(undefined);
  });

  it('takes nothing but names from a record that was edited', () => {
    const read = (text: string) =>
      describeDependents(withAnnotation(BLANK, 'kubectl-lease.io/dependents', text));
    for (const text of ['', 'x', '[]', 'null', '{"names":3}'])
      expect(read(text)).to.equal(undefined);
    const names = [7, 'secret/\u001b[2J', 'secret/a b', `secret/${'x'.repeat(254)}`, 'secret/a'];
    expect(read(JSON.stringify({ names, more: 'many' }))).to.equal('secret/a');
  });
});
