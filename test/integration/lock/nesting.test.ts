// What a command makes of the scripts, locks and heartbeats that it runs under.

import { expect } from 'chai';
import { lease, startScript, succeed, useNamespace } from '../../support/index.js';
import { holderOf, startHolder } from './holders.js';

describe('a command inside a script', () => {
  useNamespace({ user: 'alice' });

  it("neither releases nor renews another job's lock under the default holder", async () => {
    const job = (rest: string) =>
      startScript(
        `trap 'kubectl lease release x' EXIT; token=$(kubectl lease acquire x | grep .); ${rest}`,
        { input: null },
      );
    const first = job('echo working; read line; kubectl lease renew x');
    await first.waitFor('working');
    const holder = await holderOf('x');
    const [second, renewal] = await Promise.all([job('echo overlap').exited, lease('renew x')]);
    expect([second.code, second.stdout, renewal.code]).to.eql([75, '', 75]);
    expect(second.stderr).to.contain('held by another job');
    expect(await holderOf('x')).to.equal(holder);
    await succeed(lease(['renew', 'x', '--holder', holder]));
    first.write('\n');
    await succeed(first.exited);
    expect(await holderOf('x')).to.equal('');
  });

  it('is told the slot of the innermost lock that has slots', async () => {
    await startHolder('pool --slots 2');
    const slotUnder = (lock) => `kubectl lease run ${lock} -- printenv KUBECTL_LEASE_SLOT`;
    const script = [slotUnder('db'), slotUnder('other --slots 1')].join(';');
    const said = await succeed(lease(['run', 'pool', '--slots=2', '--', 'sh', '-c', script]));
    expect(said).to.equal('1\n0\n');
  });
});
