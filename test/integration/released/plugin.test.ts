// What version 0.1.0 offered. A later version may add to it, and must take nothing away.

import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { expect } from 'chai';
import {
  cluster,
  lease,
  makeLease,
  makeObject,
  makePod,
  microTime,
  namespace,
  projectPath,
  sandbox,
  startLease,
  succeed,
  tempDirectory,
  useNamespace,
} from '../../support/index.js';

const ANYTHING = /^/;
const DRY = '--force --dry-run -o name';
const LONG_DRY = '--dry-run --output name';
const PRESENCE = '--ttl 30s --label a=b --label c=d --force --max-skew 1s';

/** Every flag of every command, with what the command then prints. */
const LINES: [string, RegExp][] = [
  ['list -A -l released=NAMESPACE --state Live --no-headers -o wide', /^test-\w+ +held +Live/],
  ['list --all-namespaces --selector released=NAMESPACE --output name', /\/held\n$/],
  ['get held -o json', /"holderIdentity": "bob"/],
  ['ls lease/held -o yaml', /holderIdentity: bob/],
  ['describe lease.coordination.k8s.io/held', /Holder: +bob/],
  ['wait held --for live --timeout 30s --max-skew 1s', ANYTHING],
  ['wait -l released --for live=1', ANYTHING],
  ['wait --selector absent --for deleted', ANYTHING],
  ['wait old --for expired', ANYTHING],
  [`run a --ttl 20s --no-wait --kill-after 1s --slots 2 --holder me ${DRY} -- true`, /\/a\b/],
  [`run a --timeout 30s --holder-from pod/web --reason r --max-skew 1s ${LONG_DRY} -- true`, /\/a/],
  [`acquire a --ttl 20s --holder me --reason r --wait --max-skew 1s ${DRY}`, /\/a\b/],
  [`acquire a --holder-from pod/web --timeout 30s ${LONG_DRY}`, /\/a\b/],
  [`renew held --ttl 2h --holder bob ${DRY}`, /\/held\b/],
  [`renew pods --holder-from pod/web ${LONG_DRY}`, /\/pods\b/],
  [`release held --holder bob ${DRY}`, /\/held\b/],
  [`release pods --holder-from pod/web ${LONG_DRY}`, /\/pods\b/],
  [`break held --now --reason r --max-skew 1s ${DRY}`, /\/held\b/],
  [`break held --wait ${LONG_DRY}`, /\/held\b/],
  [`create a --holder me --owner configmap/owner ${PRESENCE} --dry-run -o name`, /\/a\b/],
  [`create pod/web --no-reap ${LONG_DRY}`, /\/web\b/],
  [`heartbeat a --holder me --owner configmap/owner ${PRESENCE} --dry-run -o name`, /\/a\b/],
  [`heartbeat pod/web --no-reap --interval 5s --rm ${LONG_DRY} -- true`, /\/web\b/],
  [`keep pod/web ${DRY}`, ANYTHING],
  [`keep pod/web ${LONG_DRY}`, ANYTHING],
  ['shell --image busybox --ttl 30s --timeout 30s --dry-run -o name', /^pod\//],
  [`shell --image busybox ${LONG_DRY} -- true`, /^pod\//],
  [`delete held --max-skew 1s ${DRY}`, /\/held\b/],
  [`delete absent --ignore-not-found ${LONG_DRY}`, /^$/],
  [`gc --all --free --older-than 0s --max-skew 1s ${DRY}`, /\/free\b/],
  [`gc -A -l absent ${LONG_DRY}`, /^$/],
  ['gc --all-namespaces --selector absent --dry-run', ANYTHING],
  ['doctor --server-namespace kubectl-lease', /webhook/],
  ['completion', /^#!/],
  ['version', /\d+\.\d+\.\d+/],
  ['--help', /heartbeat/],
  ['run -h', /--ttl/],
];

/** Puts a flag and its value after each switch. A switch that took a value would strand that. */
function guarded(line: string) {
  const [flags, ...command] = line.split(/(?= -- )/);
  return flags!.replace(/ -\S+(?= -|$)/g, '$& --request-timeout 30s') + command.join('');
}

function makeLeases() {
  const held = { holderIdentity: 'bob', leaseDurationSeconds: 3600, renewTime: microTime() };
  return Promise.all([
    makeLease('held', held, { labels: { released: namespace() } }),
    makeLease('pods', { ...held, holderIdentity: `pod.${namespace()}.web` }),
    makeLease('old', { ...held, leaseDurationSeconds: 1 }),
    makeLease('free', { holderIdentity: '' }),
    makePod('web'),
    makeObject({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'owner' } }),
  ]);
}

describe('the plugin of version 0.1.0', () => {
  // -A and impersonation need the admin.
  useNamespace({ user: 'admin' });
  beforeEach(makeLeases);

  const verbOf = ([line]: [string, RegExp]) => line.split(' ')[0];
  for (const verb of new Set(LINES.map(verbOf))) {
    it(`still has ${verb}, and its flags`, async () => {
      for (const [line, output] of LINES.filter((row) => verbOf(row) === verb)) {
        const { code, stdout, stderr } = await lease(
          guarded(line.replace('NAMESPACE', namespace())),
        );
        expect(code, `${line}: ${stdout}${stderr}`).to.equal(0);
        expect(stdout, line).to.match(output);
      }
    });
  }

  it('still watches with -w and --watch', async () => {
    const watchers = ['-w', '--watch'].map((flag) => startLease(`list ${flag} held`));
    for (const watcher of watchers) await watcher.waitFor('bob');
    await succeed(lease('release held --holder bob'));
    for (const watcher of watchers) await watcher.waitFor('Free');
  });

  it('still installs the completion helper where --dir says', async () => {
    const directory = tempDirectory();
    await succeed(lease(`completion --install --dir ${directory}`));
    expect(readdirSync(directory)).to.include('kubectl_complete-lease');
  });

  it("still takes kubectl's connection flags", async () => {
    const directory = tempDirectory();
    const { cert, key } = await cluster().issueCertificate({ name: 'alice' });
    writeFileSync(join(directory, 'tls.crt'), cert);
    writeFileSync(join(directory, 'tls.key'), key);
    const { server } = cluster();
    const token = cluster().tokens.admin;
    for (const flags of [
      `--kubeconfig ${sandbox().kubeconfig} --context alice --cluster local --user bob`,
      `--server ${server} --token ${token} --namespace ${namespace()} --insecure-skip-tls-verify
        --as alice --as-group a --as-group b --as-uid 1 -v 1`,
      `-s ${server} -n ${namespace()} --certificate-authority ${cluster().caFile}
        --client-certificate tls.crt --client-key tls.key --tls-server-name localhost -v=1`,
    ]) {
      const line = guarded(`list held -o name ${flags.replace(/\s+/g, ' ')}`);
      const options = { cwd: directory, env: { KUBECONFIG: join(directory, 'none') } };
      expect(await succeed(lease(line, options))).to.equal('lease.coordination.k8s.io/held\n');
    }
  });

  it('still gives each exit code its meaning', async () => {
    const cases: [string, number][] = [
      ['describe absent', 1],
      ['list --no-such-flag', 2],
      ['acquire held', 75],
      ['wait held --for free --timeout 0', 75],
      ['renew free', 76],
      ['run a -- sh -c exit\t7', 7],
      ['run b -- sh -c kill\t$$', 143],
      ['run c -- /dev/null', 126],
      ['run d -- no-such-program', 127],
    ];
    for (const [line, code] of cases) expect((await lease(line)).code, line).to.equal(code);
  });

  it('still prints the token, and tells CMD about its lock', async () => {
    const env = { KUBECTL_LEASE_HOLDER: 'bob' };
    expect(await succeed(lease('acquire held', { env }))).to.match(/^\d+\n$/);
    const echo = 'echo $KUBECTL_LEASE_{TOKEN,NAME,NAMESPACE,SLOT}';
    const told = await succeed(lease(['run', 'a', '--', 'bash', '-c', echo]));
    expect(told).to.match(new RegExp(`^\\d+ a ${namespace()} 0\n$`));
  });

  it("keeps its tables' columns", async () => {
    const header = async (flags: string) =>
      (await succeed(lease(`list ${flags}`))).split('\n')[0]!.replace(/ +/g, ' ');
    const columns = 'NAME STATE HOLDER RENEWED EXPIRES POD AGE';
    expect(await header('')).to.equal(columns);
    expect(await header('-A -l released')).to.equal(`NAMESPACE ${columns}`);
    expect(await header('-o wide')).to.match(new RegExp(`^${columns} REASON TTL TRANSITIONS\\b`));
  });
});

describe('the library of version 0.1.0', () => {
  const VALUES = ['LeaseError', 'electLeader', 'keepHeartbeat', 'withLock'];
  const TYPES =
    'ElectionOptions Heartbeat HeartbeatOptions KubeConfigLike LeaseOptions Lock LockOptions';

  it('keeps its exports, for require and for import', async () => {
    const name = 'kubectl-lease';
    for (const library of [createRequire(import.meta.url)(name), await import(name)]) {
      for (const value of VALUES) expect(library[value], value).to.be.a('function');
      const error = new library.LeaseError('BUSY', 'held');
      expect(error).to.include({ name: 'LeaseError', code: 'BUSY', message: 'held' });
    }
  });

  it('keeps its types', () => {
    const { types } = JSON.parse(readFileSync(projectPath('package.json'), 'utf8'));
    const names = readFileSync(projectPath(types), 'utf8').match(/\w+/g);
    expect(names).to.include.members([...VALUES, ...TYPES.split(' ')]);
  });
});
