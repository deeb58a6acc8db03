import { expect } from 'chai';
import { resolveConnection } from '../../../shared/kube/config/context.js';
import { Transport } from '../../../shared/kube/http/transport.js';
import { Client } from '../../../shared/store/client.js';
import { afterTest, makeLease, namespace, sandbox, useNamespace } from '../../support/index.js';

const MAX_BYTES = 300_000;

describe('a list with a limit on the bytes of a page', () => {
  useNamespace();

  it('reads every Lease once, compressed or not, and passes the limit only for a single one', async () => {
    const sizes = [1, 1, 100_000, 100_000, 400_000, 100_000, 1, 1, 1, 1];
    for (const [index, size] of sizes.entries())
      await makeLease(`lease-${index}`, { holderIdentity: 'x'.repeat(size) });
    for (const compress of [true, false]) {
      const connection = resolveConnection({ kubeconfig: sandbox().kubeconfig }, {});
      const transport = new Transport({ ...connection, compress });
      afterTest(() => transport.close());
      const leases = new Client(transport).leases(namespace());
      leases.maxPageBytes = MAX_BYTES;
      const found: number[] = [];
      for await (const { items } of leases.pages({})) {
        if (items.length > 1) expect(JSON.stringify(items)).to.have.length.below(MAX_BYTES);
        found.push(...items.map(({ spec }) => spec!.holderIdentity!.length));
      }
      expect(found).to.eql(sizes);
    }
  });
});
