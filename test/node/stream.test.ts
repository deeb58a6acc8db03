import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:tls';
import { expect } from 'chai';
import { admin, until, useNamespace } from '../support/index.js';
import { apply, DEPLOYMENT, operator, replicas, untilRolledOut } from './deployment.js';
import { expectEveryLeaseStamped } from './stream.js';

async function storedLeaf() {
  const { data } = await admin().secrets('kubectl-lease').get('kubectl-lease-tls');
  return new X509Certificate(Buffer.from(data['tls.crt'], 'base64'));
}

async function servedSerials() {
  const serialOf = async (pod) => {
    const socket = connect({ host: pod.status.podIP, port: 10250, rejectUnauthorized: false });
    await once(socket, 'secureConnect');
    const { serialNumber } = socket.getPeerX509Certificate();
    socket.destroy();
    return serialNumber;
  };
  return Promise.all((await replicas()).map(serialOf));
}

describe('under a steady stream of Lease creations, none fails and none is unstamped', function () {
  this.timeout(150_000);
  useNamespace();

  it('through a second kubectl apply', () => expectEveryLeaseStamped(apply));

  it('through a rolling restart', () =>
    expectEveryLeaseStamped(async () => {
      const before = (await replicas()).map((pod) => pod.metadata.uid);
      await operator('rollout', 'restart', DEPLOYMENT);
      await untilRolledOut();
      expect((await replicas()).filter((pod) => before.includes(pod.metadata.uid))).to.eql([]);
    }));

  it('through a renewal of the leaf certificate, and past the end of the old one', async () => {
    const path = '/spec/template/spec/containers/0/args/-';
    const patch = JSON.stringify([{ op: 'add', path, value: '--leaf-validity=15s' }]);
    await operator('patch', DEPLOYMENT, '--type=json', '--patch', patch);
    await untilRolledOut();
    await expectEveryLeaseStamped(async () => {
      const endOf = (leaf: X509Certificate) => Date.parse(leaf.validTo);
      const old = await until(async () => {
        const leaf = await storedLeaf();
        return endOf(leaf) < Date.now() + 60_000 && leaf;
      });
      await until(() => Date.now() > endOf(old));
      expect(await servedSerials())
        .to.have.length(2)
        .and.not.include(old.serialNumber);
    });
  });
});
