import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { TICKET_LABEL } from '../../../shared/lease/labels.js';
import {
  environment,
  kubectl,
  makePod,
  namespace,
  succeed,
  tempDirectory,
  useNamespace,
} from '../../support/index.js';
import { exits, makeLive } from './scenery.js';

describe('completion', () => {
  useNamespace({ user: 'alice' });
  let folder: string;

  beforeEach('install the helper', async () => {
    folder = tempDirectory();
    await exits(0, ['completion', '--install', '--dir', folder]);
  });

  /** What kubectl offers for the last word, then its directive. */
  async function complete(line: string) {
    const env = { PATH: `${folder}:${environment().PATH}` };
    const output = await succeed(kubectl(['__complete', 'lease', ...line.split(' ')], { env }));
    return output.trim().split('\n').join(' ');
  }

  it('prints the same helper that it installs', async () => {
    const installed = readFileSync(join(folder, 'kubectl_complete-lease'), 'utf8');
    expect((await exits(0, 'completion')).stdout).to.equal(installed);
  });

  it('completes commands, flags and their choices', async () => {
    expect(await complete('de')).to.equal('describe delete :4');
    expect(await complete('help he')).to.equal('heartbeat :4');
    expect(await complete('gc --ol')).to.equal('--older-than :4');
    expect(await complete('list -o ')).to.equal('wide json yaml name :4');
    expect(await complete('wait x --for=d')).to.equal('deleted :4');
  });

  it('completes the names of Leases and pods, and no tickets', async () => {
    await makeLive('deploy');
    await makeLive('deploy-ticket', {}, { labels: { [TICKET_LABEL]: 'true' } });
    await makePod('web');
    expect(await complete('describe d')).to.equal('deploy :4');
    expect(await complete('describe deploy ')).to.equal(':4');
    expect(await complete('heartbeat ')).to.equal('deploy pod/web :4');
    expect(await complete('delete lease/')).to.equal('lease/deploy :4');
    expect(await complete('keep po/w')).to.equal('po/web :4');
  });

  it('completes contexts and namespaces, under the flags given so far', async () => {
    expect(await complete('list --context a')).to.equal('admin alice :4');
    expect(await complete(`list --context admin -n ${namespace()}`)).to.equal(`${namespace()} :4`);
  });

  it('completes namespace/NAME, and no other cluster-scoped kind', async () => {
    expect(await complete('keep namesp')).to.equal('namespace/ :6');
    expect(await complete(`--context admin keep ns/${namespace()}`)).to.equal(
      `ns/${namespace()} :4`,
    );
    expect(await complete('--context admin keep clusterrole/ed')).to.equal(':4');
  });

  it('leaves file names to the shell, and is silent about a failure', async () => {
    expect(await complete('list --kubeconfig ')).to.equal(':0');
    expect(await complete('run x -- ')).to.equal(':0');
    expect(await complete('list -n ')).to.equal(':4');
    expect(await complete('list --nonsense ')).to.equal(':4');
  });
});
