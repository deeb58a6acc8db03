import type { KubeObject } from '../../shared/kube/objects.js';
import { isArmed } from '../../shared/subjects/namespace/rules/mark.js';
import { sleep, until } from '../control-plane/until.js';
import type { Stage } from './stage.js';

const TTL_SECONDS = 4;
const POD_LEASE = `apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: web}
spec: {leaseDurationSeconds: 60}`;

export async function showHeartbeat(stage: Stage): Promise<void> {
  const { client } = stage.cluster;
  const pods = client.pods('default');
  const leases = client.leases('default');

  stage.comment('A plain Lease that is named after a pod gets stamped: labels, and an owner.');
  await stage.run('kubectl run web --image=nginx --labels=kubectl-lease.io/reap=true');
  await stage.run(`kubectl create -f - <<EOF\n${POD_LEASE}\nEOF`);
  await stage.run(
    "kubectl get lease web -o 'custom-columns=OWNER:..ownerReferences[0].kind,LABELS:..labels'",
  );

  stage.comment(`A heartbeat keeps the pod alive. We wait for twice its ttl.`);
  const heartbeat = stage.start(`kubectl lease heartbeat pod/web --ttl ${TTL_SECONDS}s`);
  await until(async () => (await leases.get('web')).spec?.leaseDurationSeconds === TTL_SECONDS, {
    what: 'the first heartbeat',
  });
  await sleep(2 * TTL_SECONDS * 1000);
  await stage.run('kubectl lease list');

  stage.comment('The client dies, by SIGKILL, with no chance to clean up.');
  await pods.get('web');
  heartbeat.kill();
  const killedMs = performance.now();
  await heartbeat.finished;
  await until(async () => !(await pods.find('web')), { what: 'the pod to be reaped' });
  const seconds = ((performance.now() - killedMs) / 1000).toFixed(1);
  await until(async () => !(await leases.find('web')), { what: 'the Lease to be collected' });
  await until(async () => (await client.events('default').list({})).items.length > 0, {
    what: 'the Event',
  });

  stage.comment(`${seconds}s later the pod was reaped, and its Lease went with it.`);
  await stage.run('kubectl get pods,leases');
  await stage.run('kubectl get events -o custom-columns=REASON:.reason,MESSAGE:.message');
}

export async function showDependents(stage: Stage): Promise<void> {
  const { client } = stage.cluster;
  const leases = client.leases('default');
  const services = client.resource(
    { apiVersion: 'v1', kind: 'Service', plural: 'services' },
    'default',
  );

  stage.comment('Anything can go with its client: here, a Deployment and its Service.');
  await stage.run('kubectl create deployment shop --image=nginx');
  await stage.run('kubectl expose deployment shop --port=80');
  const heartbeat = stage.start(`kubectl lease heartbeat shop --ttl ${TTL_SECONDS}s`);
  await until(() => leases.find('shop'), { what: 'the first heartbeat' });
  await stage.run('kubectl lease adopt shop deploy/shop svc/shop');

  stage.comment('This client dies by SIGKILL too.');
  heartbeat.kill();
  await heartbeat.finished;
  const pods = client.pods('default');
  await until(
    async () => !(await services.find('shop')) && (await pods.list({})).items.length === 0,
    {
      what: 'the Deployment and its Service to be deleted',
    },
  );
  await stage.run('kubectl get deployments,services,pods -l app=shop');
}

export async function showNamespace(stage: Stage): Promise<void> {
  const find = (): Promise<KubeObject | undefined> =>
    stage.cluster.client.namespaces().find('pr-42');

  stage.comment('So can a whole Namespace. The server has no standing right to delete one.');
  const heartbeat = stage.start(`kubectl lease heartbeat namespace/pr-42 --ttl ${TTL_SECONDS}s`);
  await until(
    async () => {
      const found = await find();
      return found && isArmed(found.metadata);
    },
    { what: 'the Namespace to be armed' },
  );
  await stage.run('kubectl create deployment preview --image=nginx --namespace pr-42');
  await stage.run('kubectl lease reaper status -A');

  stage.comment('The client dies by SIGKILL.');
  heartbeat.kill();
  await heartbeat.finished;
  await until(async () => !(await find()), {
    what: 'the Namespace to be deleted',
    timeoutMs: 60_000,
  });
  await stage.run('kubectl get namespaces');
  await stage.run(
    'kubectl get events --field-selector involvedObject.kind=Namespace -o custom-columns=REASON:.reason,MESSAGE:.message',
  );
}

export async function showLock(stage: Stage): Promise<void> {
  const leases = stage.cluster.client.leases('default');
  const deploy = (name: string): string =>
    `kubectl lease run deploy --holder ${name} -- sh -c 'echo ${name} starts, token $KUBECTL_LEASE_TOKEN; sleep 3; echo ${name} ends'`;

  stage.comment('Two commands want the same lock, and take turns.');
  const first = stage.start(deploy('first'));
  await until(async () => (await leases.find('deploy'))?.spec?.holderIdentity, {
    what: 'the first command to take the lock',
  });
  await stage.run(deploy('second'));
  await first.finished;
  await stage.run('kubectl lease list');
}
