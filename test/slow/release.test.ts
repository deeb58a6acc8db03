import { copyFileSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { load, loadAll } from 'js-yaml';
import { goArch } from '../../scripts/control-plane/releases.js';
import { chosenNode, licenceOf, whyNotEmbeddable } from '../../scripts/embedded-node.js';
import { VERSION } from '../../shared/product.js';
import {
  cluster,
  helm,
  kubectl,
  makeLease,
  projectPath,
  run,
  startCommand,
  succeed,
  tempDirectory,
  useNamespace,
} from '../support/index.js';

const REPOSITORY = 'https://git.example/team/project';
const IMAGE = 'registry.example:5000/team/project';
const TARGET = ['--repository', REPOSITORY, '--image', IMAGE];

const release = (...args) =>
  startCommand(process.execPath, ['--import', 'tsx', 'scripts/release/main.ts', ...args], {
    cwd: projectPath(),
  }).exited;

describe('the release script', function () {
  this.timeout(180_000);
  useNamespace();

  const archive = `kubectl-lease_${VERSION}_${process.platform}_${goArch()}.tar.gz`;

  it('makes an archive with a working binary and its licences', async function () {
    const node = chosenNode();
    // `npm test` has said why.
    if (whyNotEmbeddable(node) || !licenceOf(node)) this.skip();
    const [out, unpacked] = [tempDirectory(), tempDirectory()];
    await succeed(release('binary', '--out', out));
    await succeed(run('tar', ['-xzf', join(out, archive), '-C', unpacked]));
    expect(readdirSync(unpacked)).to.have.members([
      'kubectl-lease',
      'LICENSE',
      'NODE-LICENSE.txt',
      'THIRD-PARTY-NOTICES.txt',
    ]);
    await makeLease('x');
    // With no Node on PATH.
    const listing = await succeed(kubectl('lease list', { env: { PATH: unpacked } }));
    expect(listing).to.match(/^x +Free/m);
  });

  it('makes checksums, a krew manifest, an install.yaml, a chart and an SBOM for whichever archives there are', async () => {
    const out = tempDirectory();
    const read = (name) => readFileSync(join(out, name), 'utf8');
    const chart = `kubectl-lease-${VERSION}.tgz`;
    const foreign = `kubectl-lease_${VERSION}_plan9_mips.tar.gz`;
    copyFileSync(projectPath('README.md'), join(out, archive));
    await succeed(release('assemble', '--out', out, ...TARGET));
    // An archive that comes late is added by assembling again.
    copyFileSync(projectPath('LICENSE'), join(out, foreign));
    await succeed(release('assemble', '--out', out, ...TARGET));

    const checked = await succeed(run('shasum', ['-a', '256', '-c', 'SHA256SUMS'], { cwd: out }));
    expect(checked.trim().split('\n')).to.have.members(
      [archive, foreign, 'install.yaml', 'lease.yaml', chart, 'sbom.cdx.json'].map(
        (name) => `${name}: OK`,
      ),
    );

    const { platforms } = load(read('lease.yaml')).spec;
    expect(platforms[1].selector.matchLabels).to.eql({ os: 'plan9', arch: 'mips' });
    expect(platforms[0].uri).to.equal(`${REPOSITORY}/releases/download/v${VERSION}/${archive}`);
    expect(read('SHA256SUMS')).to.contain(`${platforms[0].sha256}  ${archive}\n`);
    expect(platforms[0].bin).to.equal('kubectl-lease');

    const deployment = loadAll(read('install.yaml')).find(({ kind }) => kind === 'Deployment');
    expect(deployment.spec.template.spec.containers[0].image).to.equal(`${IMAGE}:${VERSION}`);
    const applied = await cluster().kubectl([
      'apply',
      '--dry-run=server',
      '-f',
      `${out}/install.yaml`,
    ]);
    expect(applied).to.contain('deployment.apps/kubectl-lease configured');

    const rendered = await succeed(helm(['template', join(out, chart)]));
    expect(rendered).to.contain(`image: "${IMAGE}:${VERSION}"`);
    const urls = JSON.parse(read('sbom.cdx.json'))
      .components.map(({ purl }) => purl)
      .join();
    expect(urls)
      .to.match(/pkg:npm\/pino@\d/)
      .and.match(/pkg:npm\/%40peculiar\/x509@\d/)
      .and.not.match(/mocha/);
  });

  it('refuses to assemble with no archive, no repository or a tagged image', async () => {
    const out = tempDirectory();
    for (const [args, complaint] of [
      [TARGET, 'has no archive'],
      [['--image', IMAGE], 'usage:'],
      [['--repository', REPOSITORY, '--image', `${IMAGE}:latest`], 'no tag'],
    ]) {
      const { code, stderr } = await release('assemble', '--out', out, ...args);
      expect(code).to.equal(1);
      expect(stderr).to.contain(complaint);
    }
    expect(readdirSync(out)).to.eql([]);
  });
});
