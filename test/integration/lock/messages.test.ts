import { expect } from 'chai';
import { namespace, useNamespace } from '../../support/index.js';
import { exits, makeLive } from '../plugin/scenery.js';
import { holderOf, startHolder } from './holders.js';

const errorOf = async (code: number, line: string | string[]) => (await exits(code, line)).stderr;

describe('a dead end', () => {
  useNamespace();

  it('on a stuck lock leads to a break that works, and then to --now', async () => {
    await exits(0, 'acquire x --key a/b --holder stuck --ttl 1h');
    const adviceIn = (text: string) => /"kubectl lease (break [^"]*)"/.exec(text)?.[1] ?? text;
    const advice = adviceIn(await errorOf(75, `release x --key a/b -n ${namespace()}`));
    expect(advice).to.match(new RegExp(`^break x-a-b-\\w{16} -n ${namespace()}$`));
    expect(adviceIn(await errorOf(75, `delete x --key a/b -n ${namespace()}`))).to.equal(advice);
    await exits(0, advice);
    await exits(0, adviceIn(await errorOf(75, 'release x --key a/b')));
    expect(await holderOf(advice.split(' ')[1])).to.equal('');

    await makeLive('member', { holderIdentity: 'member' });
    expect(await errorOf(75, 'delete member')).not.to.include('break');
  });

  it('at a name that has only keyed locks names the keys', async () => {
    for (const [name, key] of [
      ['preview', 'feature/A'],
      ['preview', 'main'],
      ['preview-other', 'third'],
    ])
      await exits(0, `acquire ${name} --key ${key}`);
    for (const verb of ['describe', 'list', 'break'])
      expect(await errorOf(1, `${verb} preview`)).to.match(/--key: "feature\/A", "main"\n$/);
    expect(await errorOf(1, 'describe absent')).not.to.include('--key');
  });

  it('at something that is missing names the namespace', async () => {
    const lines = [
      [1, 'describe x'],
      [1, 'list x'],
      [1, 'describe pod/x'],
      [1, 'create pod/x'],
      [1, 'keep deployment/x'],
      [1, 'delete x'],
      [76, 'renew x'],
      [75, 'wait x --for live --timeout 0'],
    ] as const;
    for (const [code, line] of lines)
      expect(await errorOf(code, line), line).to.include(`in namespace ${namespace()}`);
  });

  it('at a busy lock with slots names every holder, and run takes --wait', async () => {
    for (const holder of ['ann', 'ben'])
      await exits(0, `acquire x --slots 3 --holder ${holder} --ttl 1h`);
    await startHolder('x --slots 3 --holder cat --wait');
    for (const flags of ['--no-wait', '--wait=false', '--wait --timeout 1s']) {
      const stderr = await errorOf(75, `run x --slots 3 ${flags} -- true`);
      const named = stderr
        .split('\n')
        .at(-2)
        ?.match(/(?<=")(ann|ben|cat)/g);
      expect(named, stderr).to.have.members(['ann', 'ben', 'cat']);
    }
  });
});
