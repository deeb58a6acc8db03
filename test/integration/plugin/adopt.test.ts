import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { OWNER_LABEL, REAP_LABEL } from '../../../shared/lease/labels.js';
import {
  admin,
  cluster,
  createSandbox,
  deleteLease,
  events,
  kubectl,
  lease,
  leases,
  makeLease,
  makePod,
  namespace,
  pods,
  startLease,
  startProxy,
  succeed,
  tempDirectory,
  until,
  useNamespace,
} from '../../support/index.js';
import { labelNamespace } from '../server/scene.js';
import {
  create,
  manifest,
  names,
  ownersOf,
  owningSecrets,
  read,
  stream,
  untilOnly,
  workload,
} from './environments.js';

const GROUP = 'adopt.example.com';
const WIDGET = manifest('Widget', 'w', { apiVersion: `${GROUP}/v1`, spec: { mode: '0755' } });
const KINDS = `deploy,rs,jobs,pods,svc,secrets,widgets.${GROUP}`;

async function installWidgets() {
  const schema = {
    openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
  };
  const versions = [{ name: 'v1', served: true, storage: true, schema }];
  const spec = {
    group: GROUP,
    scope: 'Namespaced',
    names: { plural: 'widgets', kind: 'Widget' },
    versions,
  };
  const crd = manifest('CustomResourceDefinition', `widgets.${GROUP}`, {
    apiVersion: 'apiextensions.k8s.io/v1',
    spec,
  });
  const role = manifest(
    'ClusterRole',
    'edit-widgets',
    {
      apiVersion: 'rbac.authorization.k8s.io/v1',
      rules: [{ apiGroups: [GROUP], resources: ['*'], verbs: ['*'] }],
    },
    { labels: { 'rbac.authorization.k8s.io/aggregate-to-edit': 'true' } },
  );
  await cluster().kubectl(['apply', '-f', '-'], stream(crd, role));
}

/** Its script adopts a whole environment, says so, and ends after a line on stdin. */
async function startEnvironment(ttl: string) {
  const file = join(tempDirectory(), 'env.yaml');
  const service = manifest('Service', 'web', { spec: { ports: [{ port: 80 }] } });
  writeFileSync(
    file,
    stream(
      workload('Deployment', 'web'),
      workload('Job', 'seed'),
      service,
      manifest('Secret', 'key'),
      WIDGET,
    ),
  );
  await create(manifest('Secret', 'bystander'));
  const script = `kubectl lease adopt pr-42 -f - --local -o yaml < ${file} | kubectl apply -f - && echo applied && read line`;
  const client = startLease(
    ['heartbeat', 'pr-42', '--rm', '--ttl', ttl, '--', 'sh', '-c', script],
    { input: null },
  );
  await client.waitFor('applied');
  await until(async () => (await pods().list({})).items.length === 2);
  return client;
}

describe('a Lease as an owner', () => {
  before(installWidgets);
  useNamespace({ user: 'alice' });

  describe('adopt', () => {
    it('refuses what the Lease could not own, names the cause, and changes nothing', async () => {
      const other = await createSandbox();
      await create(
        workload('Deployment', 'web'),
        manifest('Secret', 'free'),
        manifest('Secret', 'kept', {}, { labels: { [REAP_LABEL]: 'false' } }),
      );
      await Promise.all([succeed(lease('create env --ttl 1h')), succeed(lease('acquire lock'))]);
      const pod = await until(async () => (await pods().list({})).items[0]);
      await makePod('bare');
      await succeed(lease('create pod/bare --no-reap'));
      await makeLease('theirs', { holderIdentity: 'theirs', leaseDurationSeconds: 0x7fffffff });
      await succeed(
        kubectl('patch lease theirs -p {"spec":{"renewTime":"2100-01-01T00:00:00.000000Z"}}'),
      );
      const before = await Promise.all([leases().list({}), admin().secrets(namespace()).list({})]);
      const piped = (...objects: object[]) => ({
        input: stream(manifest('Secret', 'free'), ...objects),
      });
      const stale = {
        ownerReferences: [
          { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', name: 'env', uid: 'old' },
        ],
      };
      const cases: [string, number, string, object?][] = [
        ['missing secret/free', 76, 'lease missing does not exist'],
        [
          'env secret/free',
          76,
          'lease env was replaced',
          { env: { KUBECTL_LEASE_HEARTBEAT: `${namespace()}/env/old` } },
        ],
        ['lock secret/free', 1, 'it is a lock'],
        ['theirs secret/free', 1, 'another program renews it'],
        ['bare secret/free', 1, "it is a pod's Lease"],
        ['env secret/free lease/lock', 1, 'a Lease may be a lock'],
        [`env secret/free ns/${namespace()}`, 1, 'it is cluster-scoped'],
        [`env secret/free pod/${pod.metadata.name}`, 1, 'it belongs to deployment.apps/web'],
        ['env secret/free secret/kept', 1, 'it is kept'],
        ['env secret/free secret/absent', 1, '"absent" not found'],
        ['env secret/free rolebinding/editors', 1, 'forbidden'],
        [
          'env -f - --local',
          1,
          `it is in namespace ${other.namespace}`,
          piped(manifest('Secret', 'far', {}, { namespace: other.namespace })),
        ],
        ['env -f - --local', 1, 'it is cluster-scoped', piped(manifest('Namespace', 'new'))],
        [
          'env -f - --local',
          1,
          'it belongs to an earlier lease env',
          piped(manifest('Secret', 'saved', {}, stale)),
        ],
        ['env -f - --local', 1, 'no kind "Gadget"', piped(manifest('Gadget', 'g'))],
        ['env -f - --local --dry-run', 2, 'cannot be a dry run', piped()],
      ];
      for (const [args, code, cause, options] of cases) {
        const result = await lease(`adopt ${args}`, options);
        expect(result, args).to.include({ code, stdout: '' });
        expect(result.stderr, args).to.contain(cause);
      }
      await labelNamespace({ [REAP_LABEL]: 'never' });
      for (const args of ['adopt env secret/free', 'create secret/free']) {
        expect((await lease(args)).stderr).to.contain(`${REAP_LABEL}=never`);
      }
      const after = await Promise.all([leases().list({}), admin().secrets(namespace()).list({})]);
      expect(after.map(({ items }) => items)).to.eql(before.map(({ items }) => items));
    });

    it('refuses a Lease that has expired, and one that is replaced while it checks', async () => {
      await create(manifest('Secret', 'a'));
      await succeed(lease('create old --ttl 1s'));
      await succeed(lease('wait old --for=expired'));
      expect((await lease('adopt old secret/a')).stderr).to.match(/lease old expired .* ago/);

      await succeed(lease('create env'));
      const proxy = await startProxy();
      const gate = proxy.hold(({ method }) => method === 'PATCH');
      const adopting = lease('adopt env secret/a', { kubeconfig: proxy.kubeconfig });
      await until(() => gate.caught.length > 0);
      await deleteLease('env');
      await succeed(lease('create env'));
      gate.release();
      expect((await adopting).stderr).to.contain('lease env was replaced');
      expect(await ownersOf('secret/a')).to.eql([]);
      expect((await leases().get('env')).metadata.labels ?? {}).not.to.have.property(OWNER_LABEL);
    });

    it('ties 500 objects with one write to the Lease', async () => {
      const secrets = admin().secrets(namespace());
      const all = Array.from({ length: 500 }, (_, index) => manifest('Secret', `s${index}`));
      for (let start = 0; start < all.length; start += 25)
        await Promise.all(all.slice(start, start + 25).map((one) => secrets.save(one)));
      await succeed(lease('create env --ttl 1h'));
      const { stdout, stderr } = await lease('adopt env -f - -v', { input: stream(...all) });
      expect(stdout.match(/^secret\/s\d+ adopted$/gm)).to.have.length(500);
      expect(stderr.match(/^PUT /gm)).to.have.length(1);
      const { items } = await secrets.list({});
      expect(
        items.filter(({ metadata }) => metadata.ownerReferences?.[0].name === 'env'),
      ).to.have.length(500);
      expect((await leases().list({})).items).to.have.length(1);
    });

    it('gives a Lease that gc skips, delete refuses, and nobody can lock or take over', async () => {
      await owningSecrets('env', '1h', 'a');
      await succeed(lease('reaper pause --for 10m'));
      await succeed(lease('renew env --ttl 1s --force'));
      await succeed(lease('wait env --for=expired'));
      await succeed(lease('gc --all --free'));
      for (const args of ['delete env', 'run env -- true', 'break env', 'create env --holder me']) {
        const { code, stderr } = await lease(args);
        expect(code, args).to.equal(1);
        expect(stderr, args).to.contain('owns objects');
      }
      await until(async () => (await events()).some(({ reason }) => reason === 'ReapHeld'));
      expect(await succeed(lease('describe env'))).to.match(
        /^lease env expired .*but reaping is paused/,
      );
      expect(await names('secrets')).to.eql(['secret/a']);
      expect((await lease('delete env --force')).stderr).to.equal('lease env owned secret/a.\n');
      expect((await events()).find(({ reason }) => reason === 'Deleted')?.message).to.equal(
        'alice deleted lease env with "delete --force"; it owned secret/a',
      );
      await untilOnly('secrets');
    });

    it('ends the heartbeat with 76 when its Lease is gone, even between two beats', async () => {
      const client = startLease('heartbeat env --ttl 1h --rm');
      await client.waitFor('Renewing');
      await create(manifest('Secret', 'a'));
      await succeed(lease('adopt env secret/a'));
      await deleteLease('env');
      expect((await client.exited).code).to.equal(76);
      expect(await leases().find('env')).to.equal(undefined);
    });
  });

  describe('KIND/NAME', () => {
    it('creates, describes, renews, completes and keeps, as for a pod', async () => {
      await create(workload('Job', 'x'));
      expect(await succeed(lease('create job/x --dry-run'))).to.contain('server dry run');
      expect(await ownersOf('job/x')).to.eql([]);
      expect((await lease('create job/x --ttl 2h')).stderr).to.contain(
        'job.batch/x will be deleted in 120m unless renewed',
      );
      expect(await succeed(lease('describe job/x'))).to.match(
        /^job.batch\/x will be deleted in [^]*Dependents:\n.*\n +job.batch\/x/,
      );
      expect(await succeed(lease('reaper status'))).to.match(
        /lease\/job.batch.x +delete +in .*it owns job.batch\/x/,
      );
      await succeed(lease('renew job/x --ttl 3h'));
      expect((await leases().get('job.batch.x')).spec?.leaseDurationSeconds).to.equal(10_800);
      expect(await succeed(lease(['__complete', 'keep', 'jobs/']))).to.equal('jobs/x\n:4\n');
      expect(await succeed(lease(['__complete', 'adopt', 'x', 'depl']))).to.equal(
        'deployment/\n:6\n',
      );

      const pod = `pod/${(await until(async () => (await pods().list({})).items[0])).metadata.name}`;
      expect((await lease(`create ${pod}`)).stderr).to.match(
        /only be replaced.*heartbeat job.batch\/x/,
      );
      const partly = await lease(`keep ${pod}`);
      expect(partly.code).to.equal(1);
      expect(partly.stderr).to.contain('kubectl lease keep job.batch/x');

      expect(await succeed(lease('keep job/x'))).to.equal('job.batch/x kept\n');
      expect((await lease('create job/x')).stderr).to.contain('is kept');
      expect(await ownersOf('job/x')).to.eql([]);
      await succeed(lease('create job/x --force'));
      expect(await ownersOf('job/x')).to.eql(['job.batch.x']);
    });

    it('deletes the object with --rm, and exits 76 if it goes first', async () => {
      await create(workload('Deployment', 'web'), manifest('Secret', 'a'));
      await succeed(lease('heartbeat deploy/web --rm -- true'));
      await untilOnly('deploy,pods');
      const client = startLease('heartbeat secret/a');
      await client.waitFor('Renewing');
      await succeed(kubectl('delete secret/a'));
      expect((await client.exited).code).to.equal(76);
    });
  });

  describe('keep', () => {
    it('frees one object or all, whoever wrote the reference, and the heartbeat goes on', async () => {
      await owningSecrets('env', '1h', 'a', 'b');
      await makePod('p');
      await succeed(lease('adopt env pod/p'));
      const client = startLease('heartbeat env --rm');
      await client.waitFor('Renewing');
      const { ownerReferences } = (await read('secret/a')).metadata;
      await create(manifest('ServiceAccount', 'by-hand', {}, { ownerReferences }));
      expect(await succeed(lease('describe pod/p'))).to.match(
        /^pod\/p, secret\/a, secret\/b will be deleted/,
      );
      await succeed(lease('keep pod/p'));
      expect(await ownersOf('pod/p')).to.eql([]);
      expect(await succeed(lease('keep env'))).to.equal(
        'secret/a kept\nsecret/b kept\nserviceaccount/by-hand kept\n',
      );
      await create(manifest('Secret', 'later', {}, { ownerReferences }));
      client.kill('SIGTERM');
      expect((await client.exited).code).to.equal(0);
      await untilOnly('pods,secrets', 'pod/p', 'secret/a', 'secret/b');
      expect(await names('sa')).to.include('serviceaccount/by-hand');
    });

    it('does not report success if the Lease went before it had finished', async () => {
      await owningSecrets('env', '1h', 'a');
      const proxy = await startProxy();
      const gate = proxy.hold(({ method }) => method === 'PATCH');
      const keeping = lease('keep secret/a', { kubeconfig: proxy.kubeconfig });
      await until(() => gate.caught.length > 0);
      await deleteLease('env');
      gate.release();
      expect(await keeping).to.include({ code: 76, stdout: '' });
    });
  });

  // Last, since the garbage collector looks for new kinds only every 30 s.
  describe('a test environment', () => {
    it('is gone after a normal exit, and what was not adopted stays', async () => {
      const client = await startEnvironment('1m');
      expect((await read(`widgets.${GROUP}/w`)).spec).to.eql({ mode: '0755' });
      client.write('\n');
      expect((await client.exited).code).to.equal(0);
      await untilOnly(`${KINDS},leases`, 'secret/bystander');
    });

    it('is gone after SIGKILL, with an Event', async () => {
      const client = await startEnvironment('5s');
      client.kill('SIGKILL');
      await untilOnly(`${KINDS},leases`, 'secret/bystander');
      const reaped = await until(async () =>
        (await events()).find(({ reason }) => reason === 'Reaped'),
      );
      expect(reaped.involvedObject).to.include({ kind: 'Lease', name: 'pr-42' });
    });
  });
});
