import { copyFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { chosenNode, whyNotEmbeddable } from '../../../scripts/embedded-node.js';
import {
  cluster,
  environment,
  EXECUTABLE,
  startCommand,
  succeed,
  tempDirectory,
  useNamespace,
} from '../../support/index.js';
import { startSocks, startTunnel } from '../plugin/relays.js';
import { finishedAfterHangup } from '../process/hangup.js';

describe('the packaged binary', () => {
  before(function () {
    // `npm test` has said why.
    if (whyNotEmbeddable(chosenNode())) this.skip();
  });
  useNamespace({ user: 'alice' });

  let folder: string;
  beforeEach(() => {
    folder = tempDirectory();
    copyFileSync(EXECUTABLE, join(folder, 'kubectl-lease'));
    symlinkSync(join(cluster().tools, 'kubectl'), join(folder, 'kubectl'));
  });

  function packaged(args: string[], env = {}) {
    const PATH = `${folder}:${environment().PATH}`;
    return succeed(
      startCommand(join(folder, 'kubectl'), ['lease', ...args], {
        cwd: folder,
        env: { PATH, ...env },
      }).exited,
    );
  }

  it('needs no Node on PATH', async () => {
    expect(
      await packaged(['run', 'a', '--', '/bin/sh', '-c', 'echo ran'], { PATH: folder }),
    ).to.equal('ran\n');
  });

  it("hands the command the caller's descriptors, and none of its own", async function () {
    if (process.platform !== 'linux') this.skip();
    const listing = (prefix: string) => {
      const line = `${prefix} sh -c 'ls /proc/$$/fd; true' 4</dev/null 11</dev/zero`;
      return succeed(startCommand('bash', ['-c', line], { cwd: folder }).exited);
    };
    expect(await listing('./kubectl-lease run a --')).to.equal(await listing(''));
  });

  it('finishes under nohup, and reports death by a real-time signal', async function () {
    if (process.platform !== 'linux') this.skip();
    const PATH = `${folder}:${environment().PATH}`;
    expect(await finishedAfterHangup(['nohup kubectl lease RUN &'], { PATH })).to.eql([true]);
    const args = ['run', 'a', '--', 'sh', '-c', 'kill -34 $$'];
    expect((await startCommand(join(folder, 'kubectl-lease'), args).exited).code).to.equal(162);
  });

  it('runs the real Node as a command', async () => {
    const script = 'console.log(require("node:sea").isSea(), process.send)';
    expect(await packaged(['run', 'a', '--', 'node', '-v'])).to.match(/^v\d+\.\d+\.\d+\n$/);
    expect(await packaged(['run', 'a', '--', 'node', '-e', script])).to.equal('false undefined\n');
  });

  it('runs itself as a command, also under a second lock', async () => {
    const stdout = await packaged('run a -- kubectl lease run b -- kubectl lease list'.split(' '));
    expect(stdout).to.match(/^a +Live .*\nb +Live /m);
  });

  it('works with NODE_OPTIONS set, and hands it to the command', async () => {
    const preload = join(folder, 'preload.cjs');
    writeFileSync(preload, 'globalThis.preloaded = true;');
    const NODE_OPTIONS = `--max-old-space-size=512 --require ${preload}`;
    expect(
      await packaged(['run', 'a', '--', 'node', '-p', 'globalThis.preloaded'], { NODE_OPTIONS }),
    ).to.equal('true\n');
  });

  it('goes through proxies, whose code it loads late', async () => {
    const proxies = { http: await startTunnel(), socks5: await startSocks() };
    const flags = ['--server', 'https://cluster.invalid', '--tls-server-name', 'localhost'];
    for (const [scheme, { address, asked }] of Object.entries(proxies)) {
      await packaged(['list', ...flags], { HTTPS_PROXY: `${scheme}://${address}` });
      expect(asked).to.deep.equal(['cluster.invalid:443']);
    }
  });

  it('prints help and wide characters, whose code it also loads late', async () => {
    await packaged(['acquire', 'a', '--holder', '日本']);
    expect(await packaged(['list'])).to.match(/HOLDER {3}RENEWED.*\n.*日本 {5}\d/);
    expect(await packaged(['run', '--help'])).to.contain('Usage: kubectl lease run NAME -- CMD');
  });
});
