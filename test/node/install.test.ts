import { expect } from 'chai';
import {
  events,
  kubectl,
  leases,
  makeObject,
  namespace,
  pods,
  sleep,
  succeed,
  until,
  useNamespace,
} from '../support/index.js';
import { DEPLOYMENT, operator, replicas } from './deployment.js';
import { BUSYBOX_IMAGE, CLIENT_IMAGE } from './names.js';
import { runPod } from './workloads.js';

describe('the installed manifests', () => {
  useNamespace({ user: 'admin' });

  it('run two ready replicas where the restricted Pod Security level is enforced', async () => {
    const ready = (await replicas()).map((pod) => pod.status.containerStatuses[0]);
    expect(ready.map(({ ready, restartCount }) => [ready, restartCount])).to.eql([
      [true, 0],
      [true, 0],
    ]);
    const plain = await kubectl(`run plain -n kubectl-lease --image ${BUSYBOX_IMAGE}`);
    expect(plain.stderr).to.contain('violates PodSecurity "restricted');
  });

  it('run the server as a user other than root', async () => {
    const uid = await operator(
      'exec',
      DEPLOYMENT,
      '--',
      '/nodejs/bin/node',
      '-p',
      'process.getuid()',
    );
    expect(uid.trim()).to.equal('65532');
  });

  it('pass every check of doctor', async () => {
    expect(await until(() => succeed(kubectl('lease doctor'))))
      .to.match(/webhook/i)
      .and.match(/^OK +fence/m);
  });

  it('keep a pod that heartbeats for itself, and reap it when the heartbeat hangs', async () => {
    const rbac = 'rbac.authorization.k8s.io';
    await makeObject({
      apiVersion: `${rbac}/v1`,
      kind: 'RoleBinding',
      metadata: { name: 'self' },
      roleRef: { apiGroup: rbac, kind: 'ClusterRole', name: 'kubectl-lease-user' },
      subjects: [{ kind: 'ServiceAccount', name: 'default', namespace: namespace() }],
    });
    // Under a shell, because process 1 ignores SIGSTOP from inside its container.
    const script = 'node /kubectl-lease.cjs heartbeat pod/web --ttl 4s & wait';
    const pod = await runPod('web', { image: CLIENT_IMAGE, command: ['sh', '-c', script] });
    const lease = await until(() => leases().find('web'));
    expect(lease.metadata.ownerReferences[0].uid).to.equal(pod.metadata.uid);

    await sleep(12_000);
    const { metadata } = await pods().get('web');
    expect(metadata.labels).to.include({ 'kubectl-lease.io/reap': metadata.uid });
    expect(metadata).not.to.have.property('deletionTimestamp');

    await succeed(kubectl(['exec', 'web', '--', 'sh', '-c', 'kill -STOP $(pidof node)']));
    await until(async () => !(await pods().find('web')) && !(await leases().find('web')));
    expect((await events()).map((event) => event.reason).join()).to.match(/Reaped/);
  });
});
