import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { load } from 'js-yaml';
import { LOCK_LABEL, TICKET_LABEL } from '../../../shared/lease/labels.js';
import {
  kubectl,
  lease,
  leases,
  makeLease,
  microTime,
  namespace,
  startKubectl,
  startLease,
  startProxy,
  succeed,
  tempDirectory,
  until,
  useNamespace,
} from '../../support/index.js';
import { asCarol, cellsOf, exits, makeExpired, makeLive, renew, rowsOf } from './scenery.js';
import { startOnTerminal } from './terminal.js';

/** Splits at spaces outside single quotes. */
const words = (line: string) =>
  line.match(/('[^']*'|\S)+/g)!.map((word) => word.replaceAll("'", ''));
const get = async (line: string) => (await exits(0, words(`get ${line}`))).stdout;
const both = (line: string) =>
  Promise.all([lease(words(`get ${line}`)), kubectl(words(`get leases ${line}`))]);

async function makeThree() {
  const labels = { 'example.com/tier': 'db', app: 'x', v: '1.9' };
  await makeLive('a10', { holderIdentity: 'zoe', leaseDurationSeconds: 900 }, { labels });
  await makeLive(
    'a2',
    { holderIdentity: 'n9', leaseDurationSeconds: 1000 },
    { labels: { v: '1.10' } },
  );
  await makeLease('b');
}

async function expectSame(...lines: string[]) {
  for (const line of lines) {
    const [ours, theirs] = await both(line);
    const expected = { code: theirs.code, stdout: theirs.stdout };
    expect(ours, `${line}\n${ours.stderr}${theirs.stderr}`).to.include(expected);
  }
}

describe('get, beside kubectl get', () => {
  useNamespace({ user: 'alice' });

  it('prints the same for JSONPath and Go templates', async () => {
    await makeThree();
    const file = join(tempDirectory(), 'template');
    writeFileSync(file, '{{len .items}} of {{.kind}}\n');
    await expectSame(
      String.raw`-o 'jsonpath={range .items[*]}{.metadata.name}{"\t"}{.spec}{"\n"}{end}'`,
      `-o 'jsonpath={.items[?(@.spec.holderIdentity=="n9")].metadata.name}'`,
      String.raw`a10 -o jsonpath={.metadata.labels.example\.com/tier}{..manager}`,
      'a2 b -o jsonpath-as-json={.items[*].metadata.name}',
      '-l none -o jsonpath={.items}',
      `-o 'go-template={{range .items}}{{printf "%5s" .metadata.name}}{{.spec.holderIdentity}}{{end}}'`,
      'a2 --template {{.spec.leaseDurationSeconds}}',
      `-o go-template-file=${file}`,
    );
  });

  it('prints the same custom columns', async () => {
    await makeThree();
    const file = join(tempDirectory(), 'columns');
    writeFileSync(file, 'NAME   TTL\nmetadata.name   spec.leaseDurationSeconds\n');
    await expectSame(
      '-o custom-columns=N:.metadata.name,H:spec.holderIdentity,L:{.metadata.labels},O:..operation',
      'a2 --no-headers -o custom-columns=N:.metadata.name,TTL:.spec.leaseDurationSeconds',
      '-l none -o custom-columns=NAME:.metadata.name',
      `-o custom-columns-file=${file}`,
    );
  });

  it('sorts, selects and ignores what is missing in the same way', async () => {
    await makeThree();
    await expectSame(
      '-o name --sort-by .spec.holderIdentity',
      '-o name --sort-by {.spec.leaseDurationSeconds}',
      '-o name --sort-by metadata.labels.v',
      '-o name --field-selector metadata.name!=a2',
      'nope --ignore-not-found -o json',
      'nope b --ignore-not-found -o name',
    );
    const sorted = rowsOf(await get('--sort-by .metadata.labels.v'));
    expect(Object.keys(sorted)).to.eql(['b', 'a2', 'a10']);
  });

  it('shows the same labels, kinds and managed fields', async () => {
    await makeThree();
    const tables = await both('--show-kind --show-labels -L example.com/tier,app -L v');
    const [ours, theirs] = tables.map(({ stdout }) =>
      stdout
        .trimEnd()
        .split('\n')
        .map((line) => [line.split(' ')[0], line.slice(stdout.indexOf('TIER'))]),
    );
    expect(ours).to.have.length(4).and.eql(theirs);
    const [mine, its] = await both('a2 -o yaml --show-managed-fields');
    expect(load(mine.stdout))
      .to.eql(load(its.stdout))
      .and.have.nested.property('metadata.managedFields');
  });

  it('prints the same in a watch, which --request-timeout ends', async () => {
    await makeLive('a');
    const line = String.raw`-w --output-watch-events -o 'jsonpath={.type} {.object.metadata.name}{"\n"}'`;
    const watchers = [startLease(words(`get ${line}`)), startKubectl(words(`get leases ${line}`))];
    const allShow = (text: string) => Promise.all(watchers.map((each) => each.waitFor(text)));
    await allShow('ADDED a');
    await makeLive('b');
    await leases().delete(await renew('a'));
    await allShow('DELETED a\n');
    expect(watchers[0].stdout).to.equal(watchers[1].stdout).and.include('MODIFIED a');
    const columns = await get('-w --request-timeout 5s -o custom-columns=NAME:.metadata.name');
    expect(columns).to.equal('NAME\nb\n');
  });

  it('reads a list in chunks of the size given', async () => {
    await makeThree();
    const proxy = await startProxy();
    const { stdout } = await exits(0, 'get -o name --chunk-size 2', {
      kubeconfig: proxy.kubeconfig,
    });
    expect(stdout.match(/\n/g)).to.have.length(3);
    expect(proxy.requests.filter(({ query }) => query.get('limit') === '2')).to.have.length(2);
  });

  it('says in one line what is wrong with a template, a path or a selector', async () => {
    await makeThree();
    for (const [code, line, message] of [
      [1, '-o jsonpath={.items[', 'unterminated array'],
      [1, 'b -o jsonpath={.nope} --allow-missing-template-keys=false', 'nope is not found'],
      [1, '--sort-by .nope', 'no object has that field'],
      [1, '--field-selector spec.holderIdentity=n9', 'spec.holderIdentity'],
      [2, '-o jsonpath', 'needs a value'],
      [2, '-o custom-columns=NAME', 'HEADER:PATH'],
      [2, '-o go-template-file=nope', 'cannot read the template'],
    ] as const) {
      const { stdout, stderr } = await exits(code, `get ${line}`);
      expect(stdout + stderr, line)
        .to.match(/^error: .{1,200}\n$/)
        .and.include(message);
    }
  });
});

describe('list', () => {
  useNamespace({ user: 'alice' });

  it('gives a template the exact text in a pipe, and harmless text on a terminal', async () => {
    await makeLive('a', { holderIdentity: '\x1b[2Jx' });
    const line = 'a -o jsonpath={.spec.holderIdentity}';
    expect(await get(line)).to.equal('\x1b[2Jx');
    const shown = await succeed(startOnTerminal(`kubectl lease get ${line}`).exited);
    expect(shown).to.equal('\\u001b[2Jx');
  });

  it('shows with -o wide how long the holder has had it, and how many wait', async () => {
    // The holder's clock is an hour slow.
    await makeLive('a', { acquireTime: microTime(-3600 - 4 * 3600), renewTime: microTime(-3600) });
    await makeExpired('b', { acquireTime: microTime(-7200) });
    const labels = { [LOCK_LABEL]: 'a', [TICKET_LABEL]: 'true' };
    await makeLive('a-ticket-1', {}, { labels });
    await makeLive('a-ticket-2', {}, { labels });
    await makeExpired('a-ticket-3', {}, { labels });
    const { a, b } = rowsOf(await get('-o wide'));
    expect(a.HELD).to.match(/^(4h(\dm)?|3h59m)$/);
    expect([a.WAITERS, b.HELD, b.WAITERS]).to.eql(['2', '<none>', '0']);
    const carol = await asCarol({ leases: 'get' });
    expect(rowsOf(await get(`a -o wide ${carol}`)).a.WAITERS).to.equal('<unknown>');
  });

  it('leaves renewals out with --changes-only, and the first list with --watch-only', async () => {
    await makeLive('a');
    await makeLease('old');
    const [changes, later] = [startLease('list a --changes-only'), startLease('list --watch-only')];
    await changes.waitFor('bob');
    await until(() => renew('a').then(() => later.stdout.includes('bob')), { intervalMs: 200 });
    await leases().patch('a', { spec: { holderIdentity: 'eve' } });
    await renew('a');
    await leases().delete(await leases().patch('a', { spec: { holderIdentity: '' } }));
    await changes.waitFor(/Deleted.*\n/);
    expect(cellsOf(changes.stdout).map((row) => `${row[1]} ${row[2]}`)).to.eql([
      'STATE HOLDER',
      'Live bob',
      'Live eve',
      'Free <none>',
      'Deleted <none>',
    ]);
    expect(later.stdout).not.to.include('old');
  });

  it("fits a control plane's Leases to 80 columns, and cuts nothing in a pipe", async () => {
    const holderIdentity = 'master-1_0b7e2d0c-52c1-4c3e-9d56-3f1f6a1c9e77';
    const labels = { group: namespace() };
    await makeLive('kube-controller-manager', { holderIdentity }, { labels });
    await makeExpired(
      `apiserver-${'x'.repeat(26)}`,
      { holderIdentity: '山田'.repeat(20) },
      { labels },
    );
    const onTerminal = (line: string) =>
      succeed(startOnTerminal(`stty cols 80; NO_COLOR=1 kubectl lease list ${line}`).exited);
    const here = await onTerminal('');
    expect(here).to.match(/^kube-controller-manager +Live +master-1… /m);
    const everywhere = await onTerminal('-A -l apiserver.kubernetes.io/identity --context admin');
    expect(everywhere).to.match(/^kube-system +apiserver/m);
    for (const line of (here + everywhere).split('\r\n'))
      expect(line.replace(/[山田]/g, '..'), line).to.have.length.at.most(80);
    expect(await onTerminal('| cat')).to.include(holderIdentity);
    expect(await onTerminal('-o wide')).to.include(holderIdentity);
  });
});
