// Installs into a namespace that others use too. There is no kubelet, so the server runs as a local
// process, with the Deployment's flags and account.

import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { connect } from 'node:tls';
import { expect } from 'chai';
import { loadAll } from 'js-yaml';
import { canBind } from '../../../scripts/control-plane/ports.js';
import {
  admin,
  afterTest,
  helm,
  kubectl,
  lease,
  projectPath,
  startServer,
  succeed,
  tempDirectory,
  until,
  untilStamping,
  useNamespace,
  useOwnPlane,
} from '../../support/index.js';
import { find, flagsOf, kustomize, overlay, serverOf } from './rendering.js';

const NAME = 'corp-kubectl-lease';

describe('an install in a shared namespace', () => {
  const own = useOwnPlane();
  useNamespace({ user: 'admin' });

  before(async () => {
    for (const name of ['platform', 'shared', 'a', 'b', 'c']) {
      await own.plane.client.namespaces().save({ metadata: { name } });
    }
  });

  async function serve(namespace, flags, endpoint?) {
    const kubeconfig = await own.plane.serviceAccountKubeconfig(namespace, NAME);
    const server = await startServer(own.plane, {
      flags: ['--drain=0s', ...flags],
      kubeconfig,
      endpoint,
    });
    afterTest(() => server.daemon.kill());
    return server;
  }

  const names = async (...args) =>
    (await succeed(kubectl(['get', '-o=name', ...args]))).split('\n');

  describe('by Helm, confined and with no webhook', () => {
    it('makes nothing cluster-wide, reaps in a and b alone, passes doctor, and goes whole', async () => {
      const kinds = (
        await succeed(kubectl('api-resources --namespaced=false --verbs=create,list -o name'))
      )
        .trim()
        .split('\n');
      // A Service's address is recorded in a cluster-wide object of Kubernetes' own.
      const clusterWide = () => names(kinds.filter((kind) => !/^ipaddresses/.test(kind)).join());
      const before = await clusterWide();
      const line =
        'install corp manifests/chart -n platform --set namespaces={a,b} --set webhook.enabled=false';
      await succeed(helm(line, { cwd: projectPath() }));
      expect(await clusterWide()).to.eql(before);

      const objects = loadAll(await succeed(helm('get manifest corp -n platform')));
      const server = await serve('platform', flagsOf(objects));
      // c comes first, so its time is up before the others'.
      for (const namespace of ['c', 'a', 'b']) {
        await succeed(kubectl(`run web --image=none -n ${namespace}`));
        await succeed(lease(`create pod/web --ttl 2s -n ${namespace}`));
      }
      const webs = async () =>
        (await admin().wholePods(undefined).list({ fieldSelector: 'metadata.name=web' })).items;
      await until(async () => (await webs()).every(({ metadata }) => metadata.namespace === 'c'));
      expect(await succeed(lease('doctor -n a')))
        .to.match(/^OK +reaper/m)
        .and.not.match(/^(FAIL|WARN)/m);
      const { stdout } = await lease('doctor --as alice -n a --server-namespace platform');
      expect(stdout).to.match(/create rolebinding .* --clusterrole edit /);
      expect(await webs()).to.have.length(1);
      expect(server.daemon.log()).not.to.match(/forbidden/i);

      // The server is still running, as one that drains would be.
      await succeed(helm('uninstall corp -n platform'));
      await server.daemon.stop();
      const left = await names(
        '-A',
        'leases,secrets,roles,rolebindings,serviceaccounts,services,deployments,poddisruptionbudgets',
      );
      expect(left.filter((name) => /kubectl-lease|corp/.test(name))).to.eql([]);
    });
  });

  describe('by kustomize, with namePrefix and namespace on the base', () => {
    const renamed = { namespace: 'shared', namePrefix: 'corp-', resources: ['manifests/base'] };

    it('gets its caBundle and stamps, and delete -k spares the namespace', async function () {
      const directory = overlay(renamed);
      await succeed(kubectl(['apply', '-k', directory]));
      const { spec } = JSON.parse(await succeed(kubectl(`get service ${NAME} -n shared -o json`)));
      // macOS has only 127.0.0.1 on its loopback interface.
      const endpoint = (await canBind(spec.clusterIP, 10250))
        ? { host: spec.clusterIP, port: 10250 }
        : undefined;
      await serve('shared', flagsOf(await kustomize(directory)), endpoint);
      const configuration = () => admin().webhookConfigurations().get(NAME);
      await until(async () => (await configuration()).webhooks[0].clientConfig.caBundle);
      if (endpoint) {
        await untilStamping(own.plane);
        expect(await succeed(lease('doctor'))).to.match(/^OK +certificate/m);
      }
      const { stdout } = await lease('doctor --context alice -n default');
      const [, role] = /create rolebinding .* --clusterrole (\S+)/.exec(stdout) ?? [];
      expect(role).to.equal(`${NAME}-user`);
      await succeed(kubectl(`get clusterrole ${role}`));

      await succeed(kubectl(['delete', '-k', directory]));
      expect((await admin().namespaces().get('shared')).metadata).not.to.have.property(
        'deletionTimestamp',
      );
    });

    for (const [how, kustomization, service, namespace] of [
      ['renamed', renamed, NAME, 'shared'],
      ['as shipped', { resources: ['manifests'] }, 'kubectl-lease', 'kubectl-lease'],
    ]) {
      it(`has cert-manager's objects refer to each other, ${how}`, async () => {
        const components = ['manifests/components/cert-manager'];
        const objects = await kustomize(overlay({ ...kustomization, components }));
        const { annotations } = find(objects, 'MutatingWebhookConfiguration').metadata;
        const source = annotations['cert-manager.io/inject-ca-from'];
        const { spec: leaf, metadata } = find(objects, 'Certificate', basename(source));
        expect([dirname(source), metadata.namespace]).to.eql([namespace, namespace]);
        expect(leaf.dnsNames).to.eql([`${service}.${namespace}.svc`]);
        const { secretName } = find(objects, 'Issuer', leaf.issuerRef.name).spec.ca;
        const authority = objects.find(({ spec }) => spec?.isCA && spec.secretName === secretName);
        expect(find(objects, 'Issuer', authority.spec.issuerRef.name).spec).to.have.property(
          'selfSigned',
        );
        const [mount] = serverOf(objects).volumeMounts;
        expect(find(objects, 'Deployment').spec.template.spec.volumes).to.eql([
          { name: mount.name, secret: { secretName: leaf.secretName } },
        ]);
      });
    }

    it("serves the certificate that cert-manager would issue, under the Service's name", async () => {
      const components = ['manifests/components/cert-manager'];
      const objects = await kustomize(overlay({ ...renamed, components }));
      const mount = tempDirectory();
      const { dnsNames } = find(objects, 'Certificate', `${NAME}-serving`).spec;
      const pair = await own.plane.issueCertificate({ name: 'x', hosts: dnsNames });
      writeFileSync(join(mount, 'tls.crt'), pair.cert);
      writeFileSync(join(mount, 'tls.key'), pair.key);
      const [{ mountPath }] = serverOf(objects).volumeMounts;
      await succeed(kubectl(['apply', '-k', overlay(renamed)]));
      const flags = flagsOf(objects).map((flag) => flag.replace(`=${mountPath}/`, `=${mount}/`));
      const { host, port } = await serve('shared', flags);
      const servername = `${NAME}.shared.svc`;
      const socket = connect({ host, port, servername, ca: own.plane.read('ca.crt') });
      await once(socket, 'secureConnect');
      expect(socket.authorized).to.equal(true);
      socket.destroy();
    });
  });
});
