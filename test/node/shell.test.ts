import { expect } from 'chai';
import {
  cluster,
  lease,
  leases,
  namespace,
  PLUGIN,
  pods,
  sleep,
  startCommand,
  until,
  useNamespace,
} from '../support/index.js';
import { BUSYBOX_IMAGE } from './names.js';

const allPods = async () => (await pods().list({})).items;

/** Starts `shell` in a pseudo-terminal, and waits until the pod's shell answers. */
async function openShell(flags: string) {
  const command = `'${process.execPath}' '${PLUGIN}' shell --image ${BUSYBOX_IMAGE} ${flags}`;
  const line = `stty rows 31 cols 97; echo "client $$"; exec ${command}`;
  const terminal = startCommand('script', ['-qefc', line, '/dev/null'], {
    input: null,
    env: { SHELL: '/bin/sh' },
  });
  const [, clientPid] = await terminal.waitFor(/client (\d+)/);
  // What is typed before kubectl has attached may be lost.
  const typing = setInterval(() => terminal.write('echo $((6 * 7))-ready\n'), 500);
  await terminal.waitFor('42-ready').finally(() => clearInterval(typing));
  return { terminal, clientPid: Number(clientPid) };
}

describe('shell, on a real node', () => {
  useNamespace({ user: 'alice' });

  it('gives a terminal of the right size, in which Ctrl-C stops only the running command', async () => {
    const { terminal } = await openShell('');
    terminal.write('tty; stty size\n');
    await terminal.waitFor(/\/dev\/pts\/\d+\s+31 97/);
    terminal.write(`sh -c 'echo $((1 + 1))-asleep; exec sleep 1000'\n`);
    await terminal.waitFor('2-asleep');
    terminal.write('\x03');
    await terminal.waitFor('^C');
    terminal.write('echo "status $?"\n');
    await terminal.waitFor('status 130');
    expect(await allPods()).to.have.length(1);
  });

  it('gives a terminal in a restricted namespace that has a quota, with the flags that it names', async () => {
    const admin = (line: string) => cluster().kubectl([...line.split(' '), '-n', namespace()]);
    await admin(`label namespace ${namespace()} pod-security.kubernetes.io/enforce=restricted`);
    await admin('create quota cpu --hard=requests.cpu=1');
    // No quota controller runs here, and a quota counts only once it has a status.
    await admin(
      'patch quota cpu --subresource=status -p {"status":{"hard":{"requests.cpu":"1"},"used":{"requests.cpu":"0"}}}',
    );
    const refusal = async (flags: string) =>
      (await lease(`shell --image ${BUSYBOX_IMAGE} --dry-run ${flags}`)).stderr;
    await until(async () => (await refusal('')).includes('Try --profile=restricted'));
    await until(async () =>
      (await refusal('--profile restricted')).includes('Try --requests=cpu='),
    );
    const { terminal } = await openShell(
      `-it --rm --profile restricted --requests cpu=10m --env 'A=$(B)$$'`,
    );
    terminal.write('echo "$(id -u) $A"\n');
    await terminal.waitFor('65534 $(B)$$');
  });

  it("removes the pod and its Lease on exit, and ends with the shell's own code", async () => {
    const { terminal } = await openShell('-- sh');
    terminal.write('exit 7\n');
    const { code, stdout } = await terminal.exited;
    expect(code, stdout).to.equal(7);
    expect((await allPods()).filter((pod) => !pod.metadata.deletionTimestamp)).to.eql([]);
    await until(
      async () => (await allPods()).length + (await leases().list({})).items.length === 0,
    );
  });

  it('keeps the pod while the client lives, and has it reaped after SIGKILL', async () => {
    const { clientPid } = await openShell('--ttl 4s');
    await sleep(8000);
    const [pod] = await allPods();
    expect(pod.metadata).not.to.have.property('deletionTimestamp');
    process.kill(clientPid, 'SIGKILL');
    await until(async () => (await allPods()).length === 0);
  });
});
