import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { expect } from 'chai';
import {
  ETCD_VERSION,
  HELM_VERSION,
  KUBERNETES_VERSION,
} from '../../../scripts/control-plane/releases.js';
import { findHelm, findTools } from '../../../scripts/control-plane/tools.js';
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

/** Installs what it is asked for from conda-forge alone. Like conda, it fails if one is `lacking`. */
function installer(name, lacking = 'nothing') {
  const from = (names) => programs(names, `echo from ${name}`);
  const body = `case "$*" in *'--override-channels --channel conda-forge '*) ;; *) exit 9 ;; esac
    case "$*" in *' ${lacking}'*) echo nothing provides ${lacking}; exit 1 ;; esac
    /bin/mkdir -p "$5/bin"
    case "$*" in *' kubernetes-server='*) /bin/cp '${from(KUBERNETES)}'/* "$5/bin" ;; esac
    case "$*" in *' kubernetes-helm='*) /bin/cp '${from(['helm'])}'/* "$5/bin" ;; esac
    case "$*" in *' etcd'*) /bin/cp '${from(['etcd', 'etcdctl'])}'/* "$5/bin" ;; esac`;
  return programs([name], body);
}

/** Serves files under the paths of the official releases. Tests may change `files`. */
async function releaseSite() {
  const files = new Map();
  for (const arch of ['amd64', 'arm64']) {
    for (const name of [...KUBERNETES, 'kubelet']) {
      const path = `/k8s/v${KUBERNETES_VERSION}/bin/linux/${arch}/${name}`;
      const program = script(`echo released for linux-${arch}`);
      files.set(path, program).set(`${path}.sha256`, sha256(program));
    }
  }
  let sums = '';
  // GNU tar can neither write nor read a zip file, so a tar stands in under that name.
  for (const ending of ['linux-amd64.tar.gz', 'linux-arm64.tar.gz', 'darwin-arm64.zip']) {
    const [system] = ending.split('.');
    const [parent, folder] = [tempDirectory(), `etcd-v${ETCD_VERSION}-${system}`];
    programs(['etcd', 'etcdctl', 'etcdutl'], `echo released for ${system}`, join(parent, folder));
    const archive = execFileSync('tar', ['-czf', '-', '-C', parent, folder]);
    files.set(`/etcd/v${ETCD_VERSION}/etcd-v${ETCD_VERSION}-${ending}`, archive);
    sums += `${sha256(archive)}  etcd-v${ETCD_VERSION}-${ending}\n`;
  }
  files.set(`/etcd/v${ETCD_VERSION}/SHA256SUMS`, sums);
  const parent = tempDirectory();
  programs(['helm'], 'echo released for darwin-amd64', join(parent, 'darwin-amd64'));
  const helm = execFileSync('tar', ['-czf', '-', '-C', parent, 'darwin-amd64']);
  const name = `helm-v${HELM_VERSION}-darwin-amd64.tar.gz`;
  files.set(`/helm/${name}`, helm).set(`/helm/${name}.sha256sum`, `${sha256(helm)}  ${name}\n`);
  const server = createServer(({ url }, response) => {
    response.writeHead(files.has(url) ? 200 : 404).end(files.get(url));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close().closeAllConnections());
  const origin = `http://127.0.0.1:${server.address().port}`;
  const pathOf = (ending) => [...files.keys()].find((path) => path.endsWith(ending));
  return {
    files,
    pathOf,
    sites: { kubernetes: `${origin}/k8s`, etcd: `${origin}/etcd`, helm: `${origin}/helm` },
  };
}

describe('finding the control plane programs', () => {
  let cache, site;
  const find = (env = {}, platform = 'linux', arch = 'x64') =>
    findTools({
      env: { XDG_CACHE_HOME: cache, ...env },
      platform,
      arch,
      sites: site.sites,
      report() {},
    });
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

  it('takes the version that KUBECTL_LEASE_KUBERNETES names, whatever is on PATH', async () => {
    const PATH = `${programs(ALL)}:${installer('micromamba', `kubernetes-server=${KUBERNETES_VERSION}`)}`;
    const tools = await find({ KUBECTL_LEASE_KUBERNETES: '1.30.3', PATH });
    expect(tools.kubectl).to.equal(join(cache, 'kubectl-lease/kubernetes-1.30.3/bin/kubectl'));
    expect(await failureOf(find({ KUBECTL_LEASE_KUBERNETES: '1.30.4' }))).to.include('/v1.30.4/');
    expect(await failureOf(find({ KUBECTL_LEASE_KUBERNETES: '../x' }))).to.include(
      'give a version',
    );
  });

  it('lets two installs run at once', async () => {
    const env = { PATH: installer('conda') };
    const [one, other] = await Promise.all([find(env), find(env)]);
    expect(one).to.eql(other);
    expect(readdirSync(join(cache, 'kubectl-lease'))).to.have.length(1);
  });

  it('downloads the official releases when the installer fails', async () => {
    const tools = await find({ PATH: programs(['conda'], 'exit 1') });
    for (const name of ALL) expect(outputOf(tools[name])).to.equal('released for linux-amd64');
  });

  it('downloads the releases for Linux on Arm, with no installer', async () => {
    const tools = await find({}, 'linux', 'arm64');
    for (const name of ALL) expect(outputOf(tools[name])).to.equal('released for linux-arm64');
  });

  it("on Apple silicon, takes Kubernetes from conda-forge and etcd from etcd's release", async () => {
    const tools = await find({ PATH: installer('conda', 'etcd') }, 'darwin', 'arm64');
    for (const name of KUBERNETES) expect(outputOf(tools[name])).to.equal('from conda');
    for (const name of ['etcd', 'etcdctl']) {
      expect(outputOf(tools[name])).to.equal('released for darwin-arm64');
    }
  });

  it('on Apple silicon, keeps nothing when the checksum of etcd is wrong', async () => {
    site.files.set(site.pathOf('.zip'), 'altered');
    const message = await failureOf(find({ PATH: installer('conda', 'etcd') }, 'darwin', 'arm64'));
    expect(message).to.contain(`.zip has the checksum ${sha256('altered')}`);
    expect(readdirSync(join(cache, 'kubectl-lease'))).to.eql([]);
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

  it('on Apple silicon with no installer, asks for one and downloads no Linux program', async () => {
    const message = await failureOf(find({}, 'darwin', 'arm64'));
    expect(message).to.match(/^The local control plane needs etcd.*\nInstall micromamba/);
  });

  it('on an Intel Mac, tries no install that cannot succeed, and says what to do', async () => {
    const env = { PATH: installer('conda', 'kubernetes-server') };
    const message = await failureOf(find(env, 'darwin', 'x64'));
    expect(message).to.match(/^The local control plane needs .*\n.*darwin on x64\. Use a Linux/);
  });

  describe('and Helm', () => {
    const helmOf = async (env = {}, version?: string) => {
      const search = { version, platform: 'darwin', arch: 'x64', sites: site.sites, report() {} };
      return outputOf((await findHelm({ ...search, env: { XDG_CACHE_HOME: cache, ...env } })).helm);
    };

    it('takes it from PATH, or else installs it from conda-forge into the cache', async () => {
      expect(await helmOf({ PATH: programs(['helm'], 'echo own') })).to.equal('own');
      expect(await helmOf({ PATH: installer('conda') })).to.equal('from conda');
      expect(await helmOf()).to.equal('from conda');
    });

    it('passes over PATH for a version that is asked for', async () => {
      const PATH = programs(['helm'], 'echo own');
      expect(await helmOf({ PATH }, HELM_VERSION)).to.equal('released for darwin-amd64');
    });

    it('downloads its official release with no installer', async () => {
      expect(await helmOf()).to.equal('released for darwin-amd64');
    });

    it('keeps nothing when its checksum is wrong, and says what to do', async () => {
      site.files.set(site.pathOf('darwin-amd64.tar.gz'), 'altered');
      expect(await failureOf(helmOf())).to.match(/has the checksum .*\nThe tests need helm/);
      expect(readdirSync(join(cache, 'kubectl-lease'))).to.eql([]);
    });
  });
});
