import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { dirname, join } from 'node:path';
import { expect } from 'chai';
import {
  ETCD_VERSION,
  goArch,
  KUBERNETES_VERSION,
} from '../../../scripts/control-plane/releases.js';
import { findTools } from '../../../scripts/control-plane/tools.js';
import { afterTest, tempDirectory } from '../../support/index.js';

const KUBERNETES = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler', 'kubectl'];
const ALL = ['etcd', 'etcdctl', ...KUBERNETES];
const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');
const script = (body) => `#!/bin/sh\n${body}\n`;

function programs(names, body = '', directory = tempDirectory()) {
  mkdirSync(directory, { recursive: true });
  for (const name of names) writeFileSync(join(directory, name), script(body), { mode: 0o755 });
  return directory;
}

/** An installer that fills the prefix it is given, if it is asked for conda-forge alone. */
function installer(name) {
  const body = `case "$*" in *'--override-channels --channel conda-forge '*) ;; *) exit 9 ;; esac
    /bin/mkdir -p "$5" && /bin/cp -R '${programs(ALL, `echo from ${name}`)}' "$5/bin"`;
  return programs([name], body);
}

/** Serves files under the paths of the official releases. Tests may change `files`. */
async function releaseSite() {
  const files = new Map();
  for (const name of [...KUBERNETES, 'kubelet']) {
    const path = `/k8s/v${KUBERNETES_VERSION}/bin/linux/${goArch()}/${name}`;
    const program = script(`echo released ${name}`);
    files.set(path, program).set(`${path}.sha256`, sha256(program));
  }
  const folder = `etcd-v${ETCD_VERSION}-linux-${goArch()}`;
  const parent = dirname(programs(['etcd', 'etcdctl'], 'echo etcd', join(tempDirectory(), folder)));
  const archive = execFileSync('tar', ['-czf', '-', '-C', parent, folder]);
  const sums = `${sha256('other')}  etcd-other.zip\n${sha256(archive)}  ${folder}.tar.gz\n`;
  files.set(`/etcd/v${ETCD_VERSION}/${folder}.tar.gz`, archive);
  files.set(`/etcd/v${ETCD_VERSION}/SHA256SUMS`, sums);
  const server = createServer(({ url }, response) => {
    response.writeHead(files.has(url) ? 200 : 404).end(files.get(url));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close().closeAllConnections());
  const origin = `http://127.0.0.1:${server.address().port}`;
  const pathOf = (ending) => [...files.keys()].find((path) => path.endsWith(ending));
  return { files, pathOf, sites: { kubernetes: `${origin}/k8s`, etcd: `${origin}/etcd` } };
}

describe('finding the control plane programs', () => {
  let cache, site;
  const find = (env = {}, platform = 'linux') =>
    findTools({ env: { XDG_CACHE_HOME: cache, ...env }, platform, sites: site.sites, report() {} });
  const failureOf = (pending) => pending.then(expect.fail, (error) => error.message);
  const outputOf = (program) => execFileSync(program, { encoding: 'utf8' }).trim();

  beforeEach(async () => {
    cache = tempDirectory();
    site = await releaseSite();
  });

  it('prefers KUBECTL_LEASE_TOOLS to PATH', async () => {
    const chosen = programs(ALL);
    const tools = await find({ KUBECTL_LEASE_TOOLS: chosen, PATH: programs(ALL) });
    expect(Object.values(tools)).to.eql(ALL.map((name) => join(chosen, name)));
  });

  it('names what KUBECTL_LEASE_TOOLS lacks, and looks no further', async () => {
    const env = { KUBECTL_LEASE_TOOLS: programs(KUBERNETES), PATH: programs(ALL) };
    expect(await failureOf(find(env))).to.match(/lacks etcd, etcdctl$/);
  });

  it("gathers them from PATH, preferring the API server's own kubectl", async () => {
    const [first, second] = [programs(['kubectl', 'etcd', 'etcdctl']), programs(KUBERNETES)];
    expect(await find({ PATH: `${first}:${second}` })).to.include({
      etcd: join(first, 'etcd'),
      kubectl: join(second, 'kubectl'),
    });
  });

  for (const name of ['micromamba', 'mamba', 'conda']) {
    it(`installs them with ${name}, and then finds them in the cache`, async () => {
      const tools = await find({ PATH: installer(name) });
      expect(outputOf(tools.etcd)).to.equal(`from ${name}`);
      expect(await find({}, 'darwin')).to.eql(tools);
    });
  }

  it('lets two installs run at once', async () => {
    const env = { PATH: installer('conda') };
    const [one, other] = await Promise.all([find(env), find(env)]);
    expect(one).to.eql(other);
    expect(readdirSync(join(cache, 'kubectl-lease'))).to.have.length(1);
  });

  it('downloads the official releases when the installer fails', async () => {
    const tools = await find({ PATH: programs(['conda'], 'exit 1') });
    expect(outputOf(tools['kube-apiserver'])).to.equal('released kube-apiserver');
    expect(readFileSync(tools.etcdctl, 'utf8')).to.equal(script('echo etcd'));
  });

  for (const ending of ['/kubectl', '.tar.gz']) {
    it(`keeps nothing when the checksum of ${ending} is wrong`, async () => {
      site.files.set(site.pathOf(ending), 'altered');
      expect(await failureOf(find())).to.contain(`${ending} has the checksum ${sha256('altered')}`);
      expect(readdirSync(join(cache, 'kubectl-lease'))).to.eql([]);
    });
  }

  it('refuses a download that has no published checksum', async () => {
    site.files.set(site.pathOf('SHA256SUMS'), '');
    expect(await failureOf(find())).to.contain('no checksum is published');
  });

  it('says why each source failed, and what to install', async () => {
    site.files.clear();
    const message = await failureOf(find({ PATH: programs(['mamba'], 'echo no network; exit 1') }));
    expect(message).to.match(/mamba failed: no network\n.*answered 404\n.*\nInstall micromamba/);
  });

  it('downloads no Linux program on another system', async () => {
    expect(await failureOf(find({}, 'darwin'))).to.match(/^The local control plane needs etcd/);
  });
});
