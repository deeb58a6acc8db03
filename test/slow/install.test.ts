// Packing and installing both build, so they work on a copy: other tests are running dist/.

import { cpSync, existsSync, readdirSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { expect } from 'chai';
import { scratchDirectory } from '../../scripts/control-plane/lifeline.js';
import {
  environment,
  kubectl,
  makeLease,
  projectPath,
  recipe,
  run,
  succeed,
  tempDirectory,
  useNamespace,
} from '../support/index.js';

const NOT_SOURCE = /^(\.git|dist|node_modules|.*\.tgz)$/;

const DEPENDENT = `
import { acquireLock, electLeader, keepHeartbeat, withLock } from 'kubectl-lease';

const answer: number = await withLock({ name: 'x' }, async () => 42);
// @ts-expect-error The result has the type that the function returns.
const wrong: string = await withLock({ name: 'x' }, async () => 42);
await (await acquireLock({ name: 'x' }))[Symbol.asyncDispose]();
console.log(answer, wrong, typeof electLeader, typeof keepHeartbeat);
`;

/** Without what `npm test` adds: its own settings, and this checkout's programs on PATH. */
function shellEnvironment() {
  const ours = /^npm_(?!config_(registry|cache|userconfig)$)|^(INIT_CWD|NODE)$/;
  const kept = Object.entries(process.env).filter(([name]) => !ours.test(name));
  const path = process.env.PATH.split(delimiter).filter((entry) => !/node_modules/.test(entry));
  return {
    ...Object.fromEntries(kept),
    PATH: path.join(delimiter),
    npm_config_prefer_offline: 'true',
    npm_config_audit: 'false',
    npm_config_update_notifier: 'false',
  };
}

const sh = (cwd, program, ...args) => succeed(run(program, args, { cwd, env: shellEnvironment() }));

describe('the npm package', function () {
  this.timeout(400_000);
  useNamespace();
  let source, home, tarball, installed;

  before('commit a copy of the sources, and install it as the README says', async () => {
    source = scratchDirectory('source');
    for (const name of readdirSync(projectPath()).filter((entry) => !NOT_SOURCE.test(entry))) {
      cpSync(projectPath(name), join(source.path, name), { recursive: true });
    }
    const settings = ['user.name=test', 'user.email=test@localhost', 'commit.gpgsign=false'];
    await sh(source.path, 'git', 'init');
    await sh(source.path, 'git', 'add', '.');
    await sh(
      source.path,
      'git',
      ...settings.flatMap((pair) => ['-c', pair]),
      'commit',
      '-m',
      'Copy',
    );
    home = scratchDirectory('home');
    const lines = recipe('install-plugin').replaceAll('$HOME', home.path);
    installed = await sh(source.path, 'sh', '-ec', `${lines}command -v kubectl-lease`);
    tarball = join(
      source.path,
      readdirSync(source.path).find((name) => name.endsWith('.tgz')),
    );
  });

  after(() => [source, home].forEach((directory) => directory?.remove()));

  async function expectWorkingPlugin(prefix) {
    const cwd = tempDirectory();
    await makeLease('x');
    const PATH = [join(prefix, 'bin'), dirname(process.execPath)].join(delimiter);
    expect(existsSync(join(prefix, 'bin/kubectl-lease'))).to.equal(true);
    expect(await succeed(kubectl('lease list', { env: { PATH }, cwd }))).to.match(/^x +Free/m);
  }

  it("gives a working kubectl lease, on PATH, by the README's first way to install", async () => {
    expect(installed).to.contain(join(home.path, '.local/bin/kubectl-lease'));
    await expectWorkingPlugin(join(home.path, '.local'));
  });

  it('gives a working kubectl lease when installed from a git URL', async () => {
    const prefix = tempDirectory();
    await sh(
      tempDirectory(),
      'npm',
      'install',
      '-g',
      '--prefix',
      prefix,
      '--allow-git=all',
      `git+file://${source.path}`,
    );
    await expectWorkingPlugin(prefix);
  });

  it('lets a project import the library with its types, or require it', async () => {
    const cwd = tempDirectory();
    writeFileSync(join(cwd, 'package.json'), '{ "type": "module" }');
    writeFileSync(join(cwd, 'main.ts'), DEPENDENT);
    await sh(cwd, 'npm', 'install', tarball);
    const tsc = projectPath('node_modules/typescript/bin/tsc');
    await sh(cwd, process.execPath, tsc, '--strict', '--module', 'nodenext', 'main.ts');

    const node = (...args) => succeed(run(process.execPath, args, { cwd, env: environment() }));
    expect(await node('main.js')).to.equal('42 42 function function\n');
    expect(await node('-p', 'typeof require("kubectl-lease").withLock')).to.equal('function\n');
  });
});
