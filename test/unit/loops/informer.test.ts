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

describe('an informer with a limit, on virtual time', () => {
  it('stays full once a list was cut, though some that it has are deleted', async () => {
    const { clock, server, leases, informer, write } = await startInformer({ limit: 2 });
    await write('b', 'second');
    await write('c', 'third');
    await clock.settle(informer.refresh());
    for (const name of ['a', 'b']) await clock.settle(leases.delete(server.get('leases', name)));
    await clock.advance(1000);
    expect(informer.isFull).to.equal(true);
  });
});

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

describe('a slow read of one object, on virtual time', () => {
  for (const selection of [{}, { name: 'a' }]) {
    for (const isKnown of [true, false]) {
      const title = `${isKnown ? 'deleted' : 'made and deleted'} meanwhile`;
      it(`does not bring back one that was ${title}, in a cache of ${selection.name ?? 'all'}`, async () => {
        const { clock, server, link, leases, informer, write, holders } =
          await startInformer(selection);
        const remove = () => clock.settle(leases.delete(server.get('leases', 'a')));
        if (!isKnown) await remove().then(() => clock.advance(100));
        let reply;
        const read = informer.reread('ns/a', new Promise((resolve) => (reply = resolve)));
        const seen = isKnown ? server.get('leases', 'a') : await write('a', 'second');
        await remove();
        await clock.advance(100);
        link.fault = () => 'hang';
        reply(seen);
        await read;
        expect(holders()).to.eql([]);
      });
    }
  }

  it('does not bring back one that a list has found gone', async () => {
    const { clock, server, link, leases, informer, holders } = await startInformer({});
    link.watchesAreSilent = true;
    const seen = server.get('leases', 'a');
    const late = clock.sleep(500).then(() => seen);
    const read = informer.reread('ns/a', late);
    await clock.settle(leases.delete(seen));
    await clock.settle(informer.refresh());
    await clock.settle(read);
    expect(holders()).to.eql([]);
  });
});

describe('an informer of an object whose resourceVersions are not numbers', () => {
  it('follows its changes and its deletion, and resumes from the version as it was given', async () => {
    const { clock, server, connect } = virtualCluster();
    const { client, link } = connect();
    const leases = connect().client.leases('ns');
    const disguise = (text: string) => text.replace(/("resourceVersion":")(\d+)/g, '$1v-$2');
    const send = link.send.bind(link);
    link.send = ({ query, onChunk, ...request }) => {
      if (onChunk) expect(query.resourceVersion).to.match(/^v-\d+$/);
      return send({
        ...request,
        query: { ...query, resourceVersion: query?.resourceVersion?.slice(2) },
        onChunk: onChunk && ((text) => onChunk(disguise(text))),
      }).then(disguise);
    };
    const made = await clock.settle(leases.save(blankLease('ns', 'a')));
    const [seen, errors] = [[] as unknown[], [] as unknown[]];
    const informer = client.leases('ns').informer({
      name: 'a',
      onChange: (_, value) => seen.push(value ? value.lease.spec?.holderIdentity : 'gone'),
      onError: (error) => errors.push(error),
    });
    void informer.put(JSON.parse(disguise(JSON.stringify(made)))).run(new AbortController().signal);
    await clock.settle(leases.save({ ...made, spec: { holderIdentity: 'bob' } }));
    await clock.advance(65_000);
    await clock.settle(leases.delete(server.get('leases', 'a')));
    await clock.advance(100);
    expect({ seen, errors }).to.eql({ seen: [undefined, 'bob', 'gone'], errors: [] });
  });
});
