import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';
import { expect } from 'chai';
import { VERSION } from '../../../shared/product.js';
import { checkSelector } from '../../../shared/text/names.js';
import { enterSandbox, kubectl, leases, makePod, succeed, words } from '../../support/index.js';
import { exits, makeExpired, snapshot } from './scenery.js';

describe('bad input gets one clear line, and changes nothing', () => {
  let untouched: unknown;
  before(async () => {
    await enterSandbox({ user: 'alice' });
    await makePod('web');
    await makeExpired('stale');
    untouched = await snapshot();
  });

  async function refuses(code: number, args: string | string[], message: string) {
    const { stdout, stderr } = await exits(code, args);
    expect(stdout).to.equal('');
    expect(stderr)
      .to.match(/^error: .{1,400}\n$/)
      .and.include(message);
    expect(await snapshot()).to.eql(untouched);
  }

  const cases: [number, string | string[], string][] = [
    [1, 'create pod/nope', 'pods "nope" not found'],
    [1, 'heartbeat pod/nope -- echo ran', 'pods "nope" not found'],
    [1, 'keep pod/nope', 'pods "nope" not found'],
    [1, 'describe nope', '"nope" not found'],
    [1, 'create a --owner deploy/nope', 'deployments.apps "nope" not found'],
    [1, 'create a --owner gadget/x', 'resource type "gadget"'],
    [1, 'create a -n nope --context admin', 'namespaces "nope" not found'],
    [1, 'create a -n default', 'cannot get resource "leases"'],
    [1, 'gc --all -A', 'cannot list resource "leases"'],
    [1, 'completion --install --dir /no/such/folder', 'cannot write /no/such/folder'],
    [2, 'create My_Lease', 'invalid name "My_Lease"'],
    [2, ['create', ''], 'invalid name ""'],
    [2, ['create', 'a'.repeat(10_000)], 'at most 253'],
    [1, 'create deployment/web', 'deployments.apps "web" not found'],
    [2, 'delete stale ../pods/web', 'invalid name'],
    [76, 'keep web', 'name it as pod/web'],
    [2, 'list -n Bad', 'invalid namespace "Bad"'],
    [2, 'create pod/web --ttl soon', '--ttl: "soon" is not a duration'],
    [2, 'create pod/web --ttl -5s', '"-5s" is not a duration'],
    [2, 'create pod/web --ttl 0', 'whole number of seconds from 1'],
    [2, 'create pod/web --ttl', '--ttl needs a value'],
    [2, 'heartbeat pod/web --ttl 5s --interval 5s', 'less than the ttl'],
    [2, 'create a --label app', 'write it as key=value'],
    [2, 'create a --label kubectl-lease.io/ticket=true', 'reserved'],
    [2, 'create a --holder=', 'must not be empty'],
    [2, 'create a --owner web', 'KIND/NAME'],
    [2, 'create pod/web --owner cm/x', 'owned by the pod'],
    [2, ['list', '-l', 'app in (a'], 'invalid selector "app in (a"'],
    [2, ['gc', '-l', ''], 'must not be empty'],
    [2, 'gc', 'either --selector or --all'],
    [2, 'list stale -A', 'cannot be combined'],
    [2, 'list -o xml', 'not one of wide, json, yaml, name'],
    [2, 'wait stale --for live=2', 'needs --selector'],
    [2, 'delete stale --dryrun', 'unknown flag "--dryrun"'],
    [2, 'delete stale --force false', 'write --force=false'],
    [2, '-l app=web list', 'name the command first'],
    [2, 'create a b', 'unexpected argument "b"'],
    [2, 'heartbeat a sleep 1', 'unexpected argument "sleep"'],
    [2, 'heartbeat a --', 'a command is missing'],
    [2, 'describe', 'a name is missing'],
    [2, 'lsit', 'unknown command "lsit"'],
  ];
  for (const [code, args, message] of cases) {
    it(`${words(args).join(' ').slice(0, 60)}: exits ${code}`, () => refuses(code, args, message));
  }

  it('a server that is unreachable: exits 1', async () => {
    const server = createServer();
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const url = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
    await once(server.close(), 'close');
    for (const args of ['list -w', 'heartbeat a', 'wait a', 'delete a b']) {
      await refuses(1, `${args} -s ${url}`, `unable to connect to the server ${url}`);
    }
  });

  it('a selector is refused only if the API server would refuse it', async () => {
    const selectors = [
      ...['a', '!a', '! a', 'a=', 'a = b', 'a==b', 'a!=b', 'a.io/b=c_d.e', 'a>1', 'a < 20'],
      ...['a in (b)', 'a in(b, c),d', 'a notin (b,)', 'a in ()', 'in=in', ' a , b '],
      ...['a,', ',a', 'a,,b', '=b', 'a=b=c', 'a=b c', 'a b', '!a=b', '!', 'a>b', 'a=*', 'a: b'],
      ...['a in b', 'a in (b', 'a in (b c)', 'a IN (b)', 'a/b/c', 'a=(b)', 'a in (b)c', 'a=-b'],
    ];
    const passes = (check: () => unknown) => (async () => check())().then(Boolean, () => false);
    for (const labelSelector of selectors) {
      const theirs = await passes(() => leases().list({ labelSelector }));
      expect(await passes(() => checkSelector(labelSelector)), labelSelector).to.equal(theirs);
    }
  });
});

describe('help and version', () => {
  before(() => enterSandbox());
  const options = { env: { KUBECONFIG: '/dev/null' } };

  it('work through kubectl, with no cluster', async () => {
    for (const args of ['version', '--version']) {
      expect(await succeed(kubectl(`lease ${args}`, options))).to.equal(
        `kubectl-lease ${VERSION}\n`,
      );
    }
    for (const args of ['', '--help']) {
      expect(await succeed(kubectl(`lease ${args}`, options))).to.include('lease COMMAND [flags]');
    }
    for (const args of ['help gc', 'gc -h']) {
      expect(await succeed(kubectl(`lease ${args}`, options))).to.include('--older-than');
    }
  });
});
