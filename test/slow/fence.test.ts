// The server's admission policy under other names, after an upgrade, and when it is broken.

import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { load, loadAll } from 'js-yaml';
import { CHART, flagsOf, kustomize, overlay } from '../integration/distribution/rendering.js';
import { chartOf } from '../integration/released/stored.js';
import { lasting, leasedPod, untilReaped } from '../integration/server/scene.js';
import {
  admin,
  afterTest,
  helm,
  kubectl,
  lease,
  leases,
  makeLease,
  projectPath,
  recipe,
  startServer,
  succeed,
  tempDirectory,
  until,
  untilFenced,
  useNamespace,
  useOwnPlane,
} from '../support/index.js';
import { makeOldCiAccount } from '../support/old-ci-role.js';

const PRODUCT = 'kubectl-lease';
const FLAGS = ['--drain=0s', '--max-skew=0s'];

describe('the fence of an install', function () {
  this.timeout(180_000);
  const own = useOwnPlane();
  useNamespace({ user: 'admin' });

  async function serve(home: string, account: string, flags: string[] = []) {
    const kubeconfig = await own.plane.serviceAccountKubeconfig(home, account);
    const { daemon } = await startServer(own.plane, { kubeconfig, flags: [...FLAGS, ...flags] });
    afterTest(() => daemon.stop());
    await until(() => daemon.log().includes('became the leader'));
    return daemon;
  }

  /** Waits until doctor's line on the fence matches. */
  async function expectFinding(line: RegExp, flags = '') {
    await until(async () => {
      const { stdout } = await lease(`doctor ${flags}`.trim());
      return expect(/^\w+ +fence: .*/m.exec(stdout)?.[0], stdout).to.match(line);
    });
  }

  const expired = (name: string, labels: object) =>
    makeLease(name, { ...lasting(1), holderIdentity: 'member' }, { labels });
  const names = async () => (await leases().list({})).items.map(({ metadata }) => metadata.name);

  it("comes with an upgrade of 0.3.0's chart, under any name, and follows its --gc-selector", async () => {
    const selector = 'app in (proxy, cache),tier!=db,!pinned,shard>1,zone';
    const values = join(tempDirectory(), 'values.json');
    const extraArgs = ['--gc-selector', selector];
    writeFileSync(values, JSON.stringify({ fullnameOverride: 'leases', extraArgs }));
    await succeed(
      helm(`install corp ${chartOf('c217f45')} -n ops --create-namespace -f ${values}`),
    );
    afterTest(() => helm('uninstall corp -n ops'));
    await serve('ops', 'leases', flagsOf(loadAll(await succeed(helm('get manifest corp -n ops')))));
    await expectFinding(/^WARN .* is missing: the server may .*evict any pod.*rewrite its webhook/);

    await succeed(helm(`upgrade corp ${CHART} -n ops --reuse-values`));
    await expectFinding(/^OK .* refused 4 dry runs/);
    const selected = { app: 'cache', shard: '2', zone: '' };
    const others = {
      app: { ...selected, app: 'web' },
      tier: { ...selected, tier: 'db' },
      pinned: { ...selected, pinned: '' },
      shard: { ...selected, shard: '1' },
      zone: { app: 'cache', shard: '2' },
    };
    for (const [name, labels] of Object.entries({ ...others, selected }))
      await expired(name, labels);
    for (const name of Object.keys(others)) {
      const { stderr } = await kubectl(
        `delete lease ${name} --as system:serviceaccount:ops:leases`,
      );
      expect(stderr, name).to.include('the server may delete only a Lease');
    }
    await until(async () => !(await names()).includes('selected'));
    expect(await names()).to.have.members(Object.keys(others));
  });

  it('holds under an overlay, where doctor says what is wrong with it', async () => {
    const base = { namespace: 'shared', namePrefix: 'corp-', resources: ['manifests/base'] };
    const account = `corp-${PRODUCT}`;
    await succeed(kubectl('create namespace shared'));
    const patched = overlay({ ...base, ...load(recipe('gc-selector')) });
    await succeed(kubectl(['apply', '-k', overlay(base)]));
    afterTest(() => kubectl(['delete', '-k', patched, '--ignore-not-found']));
    await untilFenced(own.plane, 'shared', account);
    await serve('shared', account, flagsOf(await kustomize(patched)));
    await expired('proxy', { app: 'proxy' });
    await expectFinding(/^FAIL .* does not let it collect what --gc-selector selects/);
    await succeed(kubectl(['apply', '-k', patched]));
    await until(async () => (await names()).length === 0);
    await expectFinding(/^OK .* refused 4 dry runs/);
    await expectFinding(/^OK .* the leader reports/, '--context alice');

    await succeed(kubectl(`delete validatingadmissionpolicybinding ${account}-server`));
    await expectFinding(
      /^FAIL .* corp-kubectl-lease-server does not bite: the server may evict any pod, and rewrite/,
    );
  });

  it('stops a server whose account an overlay has renamed out of it', async () => {
    const target = { kind: 'ServiceAccount' };
    const patch = JSON.stringify([{ op: 'replace', path: '/metadata/name', value: 'reaper' }]);
    const renamed = overlay({
      namespace: 'renamed',
      resources: ['manifests/base'],
      patches: [{ target, patch }],
    });
    await succeed(kubectl('create namespace renamed'));
    await succeed(kubectl(['apply', '-k', renamed]));
    afterTest(() => kubectl(['delete', '-k', renamed]));
    const kubeconfig = await own.plane.serviceAccountKubeconfig('renamed', 'reaper');
    const flags = [...FLAGS, ...flagsOf(await kustomize(renamed))];
    const { daemon } = await startServer(own.plane, { kubeconfig, flags, ready: false });
    afterTest(() => daemon.stop());
    await until(() => daemon.log().includes('not limit system:serviceaccount:renamed:reaper'));
    expect(await daemon.exited).to.equal(2);
  });

  it("comes with an upgrade of 0.3.0's manifests, which loses nothing, and the old CI role still works", async () => {
    await succeed(kubectl(['apply', '-f', join(chartOf('c217f45'), '../install.yaml')]));
    await makeOldCiAccount(own.plane);
    const kubeconfig = await own.plane.serviceAccountKubeconfig('ci', 'ci');
    const asCi = (line: string) => succeed(lease(line, { kubeconfig }));
    const server = await serve(PRODUCT, PRODUCT);
    await succeed(lease('reaper pause -A --for 1h --reason upgrade'));
    await asCi('create namespace/pr-1 --ttl 1s');
    await asCi('create namespace/pr-2 --ttl 1s');
    await leasedPod('web', 1);
    const state = async () => {
      const home = admin().leases(PRODUCT);
      const { metadata, spec } = await home.get(`${PRODUCT}-reaper`);
      return [
        [metadata.uid, spec.acquireTime],
        await home.get(`${PRODUCT}-pause-all`),
        (await admin().secrets(PRODUCT).get(`${PRODUCT}-tls`)).data,
        (await admin().webhookConfigurations().get(PRODUCT)).webhooks,
      ];
    };
    const before = await state();

    await succeed(kubectl(['apply', '-k', projectPath('manifests')]));
    await untilFenced(own.plane);
    expect(await state()).to.eql(before);
    await asCi('keep namespace/pr-2');
    await asCi('create namespace/pr-3 --ttl 1s');
    await succeed(lease('reaper resume -A'));
    await untilReaped('web');
    const isGoing = async (name: string) => {
      const found = await admin().namespaces().find(name);
      return !found || Boolean(found.metadata.deletionTimestamp);
    };
    await until(async () => (await isGoing('pr-1')) && isGoing('pr-3'));
    expect(await isGoing('pr-2')).to.equal(false);
    expect(server.log()).not.to.include('the server may');
  });
});
