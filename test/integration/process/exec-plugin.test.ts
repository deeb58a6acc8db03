import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { cluster, sandbox, tempDirectory, until, useNamespace } from '../../support/index.js';
import { startRedirected, stuckPipe, untilRenewed } from './stuck-pipe.js';

/** A login whose token lasts a second, and which runs `onRefresh` from its second call on. */
function shortLogin(onRefresh: string) {
  const folder = tempDirectory();
  const [kubeconfig, calls] = [join(folder, 'kubeconfig'), join(folder, 'calls')];
  const apiVersion = 'client.authentication.k8s.io/v1';
  const status = { token: cluster().tokens.alice, expirationTimestamp: new Date().toISOString() };
  const script = `[ -s ${calls} ] && { ${onRefresh}; }; echo >>${calls}; echo "$0"`;
  const args = ['-c', script, JSON.stringify({ apiVersion, kind: 'ExecCredential', status })];
  const user = { exec: { apiVersion, interactiveMode: 'Never', command: 'sh', args } };
  const config = JSON.parse(readFileSync(sandbox().kubeconfig, 'utf8'));
  writeFileSync(kubeconfig, JSON.stringify({ ...config, users: [{ name: 'alice', user }] }));
  const untilRefreshed = () => until(() => readFileSync(calls).length >= 3, { timeoutMs: 20_000 });
  return { kubeconfig, untilRefreshed };
}

describe('an exec plugin that refreshes a token', () => {
  useNamespace({ user: 'alice' });
  const HEARTBEAT = 'heartbeat x --interval 200ms';

  it('is not held up by a full stderr, and what it says arrives', async () => {
    const [login, pipe] = [shortLogin('echo logging in >&2'), stuckPipe()];
    startRedirected(HEARTBEAT, `2>${pipe.path}`, login);
    await login.untilRefreshed();
    await untilRenewed('x');
    await until(() => pipe.read().includes('logging in\n'));
  });

  it('cannot make the stderr of the command non-blocking', async () => {
    const login = shortLogin(`perl -MFcntl -e 'fcntl(STDERR, F_SETFL, O_NONBLOCK)'`);
    const report = '<STDIN>; print fcntl(STDERR, F_GETFL, 0) & O_NONBLOCK';
    const args = [...HEARTBEAT.split(' '), '--', 'perl', '-MFcntl', '-e', report];
    const beating = startRedirected(args, '', login);
    await login.untilRefreshed();
    beating.write('\n');
    expect(await beating.exited).to.include({ code: 0, stdout: '0' });
  });

  it('may leave a process behind that keeps its stderr, as a browser does', async () => {
    const login = shortLogin('(sleep 60 >/dev/null &)');
    const beating = startRedirected(HEARTBEAT, '', login);
    await login.untilRefreshed();
    beating.killGroup('SIGTERM');
    expect((await beating.exited).code).to.equal(0);
  });
});
