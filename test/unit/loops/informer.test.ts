import { expect } from 'chai';
import { blankLease } from '../../../shared/lease/lease.js';
import { virtualCluster } from '../../virtual/link.js';

async function startInformer(options) {
  const { clock, server, connect } = virtualCluster();
  const { client, link } = connect();
  const leases = connect().client.leases('ns');
  const informer = client.leases('ns').informer(options);
  const write = (name: string, holderIdentity: string) =>
    clock.settle(
      leases.save({
        ...(server.get('leases', name) ?? blankLease('ns', name)),
        spec: { holderIdentity },
      }),
    );
  const holders = () => informer.values().map(({ lease }) => lease.spec?.holderIdentity);
  await write('a', 'first');
  void informer.run(new AbortController().signal);
  await clock.advance(1000);
  return { clock, server, link, leases, informer, write, holders };
}

for (const selection of [{}, { name: 'a' }]) {
  describe(`an informer of ${selection.name ? 'one Lease' : 'all Leases'}, on virtual time`, () => {
    const cases = [
      ['works', {}, () => undefined, 100],
      ['is silent', { resyncMs: 2000 }, (link) => (link.watchesAreSilent = true), 2100],
    ] as const;
    for (const [title, options, prepare, withinMs] of cases) {
      it(`sees a change and a deletion within ${withinMs} ms when the watch ${title}`, async () => {
        const { clock, server, link, leases, write, holders } = await startInformer({
          ...selection,
          ...options,
        });
        prepare(link);
        await write('a', 'second');
        await clock.advance(withinMs);
        expect(holders()).to.eql(['second']);
        await clock.settle(leases.delete(server.get('leases', 'a')));
        await clock.advance(withinMs);
        expect(holders()).to.eql([]);
      });
    }

    it('keeps what the watch brought while an older read was on its way', async () => {
      const { clock, link, informer, write, holders } = await startInformer(selection);
      link.fault = () => 'slow-reply';
      const read = informer.refresh();
      await clock.advance(100);
      await write('a', 'second');
      await clock.settle(read);
      expect(holders()).to.eql(['second']);
    });

    it('lists again when the revision has gone backwards', async () => {
      const { clock, server, write, holders } = await startInformer(selection);
      const restore = server.snapshot();
      for (const holder of ['second', 'third', 'fourth']) await write('a', holder);
      await clock.advance(100);
      restore();
      await write('a', 'restored');
      await clock.advance(31_000);
      expect(holders()).to.eql(['restored']);
    });
  });
}
