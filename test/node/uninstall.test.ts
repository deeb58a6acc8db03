// Mocha takes the files in alphabetical order, and those before this one need the install.

import { expect } from 'chai';
import {
  cluster,
  kubectl,
  lease,
  makeLease,
  pods,
  succeed,
  useNamespace,
} from '../support/index.js';
import { everyObject, MANIFESTS } from './deployment.js';
import { BUSYBOX_IMAGE } from './names.js';
import { runPod } from './workloads.js';

describe('kubectl delete -k manifests', function () {
  this.timeout(120_000);
  useNamespace({ user: 'admin' });

  it("leaves nothing of ours behind, and deletes no user's pod", async () => {
    const pod = await runPod('web', { image: BUSYBOX_IMAGE });
    await succeed(lease('create pod/web --ttl 10m'));

    await succeed(kubectl(['delete', '-k', MANIFESTS], { kubeconfig: cluster().kubeconfig }));

    const everything = await everyObject();
    expect(everything.join('\n')).to.match(/^Lease .* web$/m);
    expect(everything.filter((row) => row.includes('kubectl-lease'))).to.eql([]);

    const { metadata, status } = await pods().get('web');
    expect(metadata)
      .to.include({ uid: pod.metadata.uid })
      .and.not.have.property('deletionTimestamp');
    expect(status.phase).to.equal('Running');
    expect((await makeLease('afterwards')).metadata.uid).to.be.a('string');
  });
});
