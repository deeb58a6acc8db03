import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect } from 'chai';
import {
  afterTest,
  applyManifests,
  install,
  kubectl,
  leases,
  makeLease,
  makePod,
  succeed,
  tempDirectory,
  useNamespace,
  useOwnPlane,
  type Replica,
} from '../../support/index.js';

let used: string;
let server: Replica;

describe('the local control plane', () => {
  const own = useOwnPlane();
  before(() => (used = own.plane.directory));
  useNamespace();

  it('accepts a client certificate from its authority', async () => {
    const { cert, key } = await own.plane.issueCertificate({ name: 'carol' });
    const cwd = tempDirectory();
    writeFileSync(join(cwd, 'cert'), cert);
    writeFileSync(join(cwd, 'key'), key);
    const flags = '--client-certificate cert --client-key key';
    expect(await succeed(kubectl(`auth whoami ${flags}`, { cwd }))).to.match(/Username +carol/);
  });

  it("routes the webhook to 127.0.0.1 where the Service's address cannot be bound", async () => {
    const { host, port } = await applyManifests(own.plane);
    // Where that was so from the start, as on macOS, there is nothing to occupy.
    if (host !== '127.0.0.1') {
      const squatter = createServer().listen(port, host);
      afterTest(() => squatter.close());
      await once(squatter, 'listening');
    }
    server = await install(own.plane);
    expect(server.host).to.equal('127.0.0.1');
    const pod = await makePod('web');
    await makeLease('web');
    expect((await leases().get('web')).metadata.ownerReferences[0].uid).to.equal(pod.metadata.uid);
  });
});

describe('a control plane that another describe has used', () => {
  const own = useOwnPlane();

  it('has nothing left of that one, and takes the manifests again', async () => {
    const { plane } = own;
    expect(plane.directory).to.equal(used);
    const kinds = 'namespaces,pods,secrets,mutatingwebhookconfigurations';
    const names = await plane.kubectl(['get', kinds, '--all-namespaces', '--output=name']);
    expect(names.trim().split('\n')).to.eql(
      ['default', 'kube-node-lease', 'kube-public', 'kube-system'].map((it) => `namespace/${it}`),
    );
    expect(server.daemon.running).to.equal(false);
    await install(plane);
  });
});
