// What the releases offered. A later version may add to it, and must take nothing away.

import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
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
  until,
  useNamespace,
} from '../../support/index.js';
import { renew } from '../plugin/scenery.js';

const ANYTHING = /^/;
const DRY = '--force --dry-run -o name';
const LONG_DRY = '--dry-run --output name';
const PRESENCE = '--ttl 30s --label a=b --label c=d --force --max-skew 1s';

/** Every flag of every command of eb79f05, with what the command then prints. */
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

const SERVER = '--server-namespace kubectl-lease';

/** What d3de84a added. */
LINES.push(
  ['list held --show-labels -L released --label-columns a --show-kind', /\/held .*released=/],
  ['list --sort-by .metadata.name --chunk-size 1 -o custom-columns=N:.metadata.name', /^N\nfree/],
  ['list --field-selector metadata.name=held --show-managed-fields -o yaml', /manager: /],
  ['list absent --key k --ignore-not-found', /^$/],
  ['list held -o jsonpath={.spec.holderIdentity} --allow-missing-template-keys=false', /^bob$/],
  ['list held -o go-template --template {{.metadata.name}}', /^held$/],
  ['describe held --output yaml', /^holder: bob$/m],
  ['wait a --key k --for free', ANYTHING],
  [`run a --key k --once v --reentrant --rm --label a=b ${DRY} -- true`, /\/a-k-\w{16}$/m],
  [`acquire a --key k --next --label a=b ${DRY}`, /\/a-k-\w{16}$/m],
  [`create configmap/owner ${LONG_DRY}`, /\/configmap\.owner$/m],
  [`heartbeat configmap/owner ${LONG_DRY}`, /\/configmap\.owner$/m],
  [`keep configmap/owner ${LONG_DRY}`, ANYTHING],
  [`adopt member configmap/owner ${DRY}`, /^configmap\/owner$/m],
  ['adopt member -f MANIFEST --filename MANIFEST --local --output name', /^configmap\/new$/m],
  [
    `shell --image busybox --image-pull-policy Never --profile restricted --env A=b -l a=b
      --service-account default --node n --requests cpu=1 --limits cpu=1 --overrides {} -i -t --rm
      ${LONG_DRY}`.replace(/\s+/g, ' '),
    /^pod\//,
  ],
  [`shell --image busybox --labels a=b --stdin --tty ${LONG_DRY}`, /^pod\//],
  [`reaper status -A ${SERVER} -o yaml`, /^state: /m],
  ['reaper status --all-namespaces --output json', /"items"/],
  [
    `reaper pause --for 1h --reason r -A ${SERVER} --dry-run -o name`,
    /\/kubectl-lease-pause-all$/m,
  ],
  [`reaper pause --for 1h --all-namespaces ${LONG_DRY}`, /\/kubectl-lease-pause-all$/m],
  [`reaper resume -A ${SERVER} --dry-run -o name`, ANYTHING],
  [`reaper resume --all-namespaces ${LONG_DRY}`, ANYTHING],
  ['doctor -o json', /"ok": true,[^]*"name":[^]*"status":/],
);

/** What c217f45 added. */
LINES.push(
  [`run a --wait --once v --again ${DRY} -- true`, /\/a$/m],
  ['acquire a --slots 2 --holder me --dry-run -o slot', /^0$/m],
  [`create namespace/NAMESPACE-new --reason r ${LONG_DRY}`, /^namespace\/test-\w+-new$/m],
  [`heartbeat namespace/NAMESPACE-new --reason r --rm ${LONG_DRY}`, /^namespace\/test-\w+-new$/m],
  [`adopt member configmap -l released --partial ${LONG_DRY}`, /^configmap\/owner$/m],
  [`adopt member configmap --selector released ${LONG_DRY}`, /^configmap\/owner$/m],
  ['adopt member -f FOLDER -R --local -o name', /^configmap\/new$/m],
  ['adopt member -f FOLDER --recursive --local -o name', /^configmap\/new$/m],
  ['adopt member -k OVERLAY --local -o name', /^configmap\/made-\w+$/m],
  ['adopt member --kustomize OVERLAY --local -o name', /^configmap\/made-\w+$/m],
  ['reaper status -l released', /^Reaper: /],
  ['reaper status --selector released', /^Reaper: /],
);

/** Writes the files that LINES name, and returns what each word in capitals stands for. */
function placeholders() {
  const FOLDER = tempDirectory();
  const OVERLAY = tempDirectory();
  const MANIFEST = join(FOLDER, 'inner/new.yaml');
  mkdirSync(dirname(MANIFEST));
  writeFileSync(MANIFEST, '{apiVersion: v1, kind: ConfigMap, metadata: {name: new}}');
  writeFileSync(join(OVERLAY, 'kustomization.yaml'), 'configMapGenerator: [{name: made}]');
  return { NAMESPACE: namespace(), FOLDER, OVERLAY, MANIFEST };
}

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
    makeLease('member', { ...held, holderIdentity: 'member' }),
    makePod('web'),
    makeObject({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: 'owner', labels: { released: 'true' } },
    }),
  ]);
}

describe('the released plugin', () => {
  // -A and impersonation need the admin.
  useNamespace({ user: 'admin' });
  beforeEach(makeLeases);

  const verbOf = ([line]: [string, RegExp]) => line.split(' ')[0];
  for (const verb of new Set(LINES.map(verbOf))) {
    it(`still has ${verb}, and its flags`, async () => {
      const words = placeholders();
      for (const [line, output] of LINES.filter((row) => verbOf(row) === verb)) {
        const { code, stdout, stderr } = await lease(
          guarded(line.replace(/[A-Z]{6,}/g, (word) => words[word])),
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

  it('still watches with --changes-only, --watch-only and --output-watch-events', async () => {
    const changes = startLease('list held --changes-only');
    const events = startLease('list held --watch-only --output-watch-events');
    await changes.waitFor('bob');
    await until(async () => (await renew('held')) && events.stdout.includes('MODIFIED'));
    await succeed(lease('release held --holder bob'));
    await changes.waitFor('Free');
    expect(changes.stdout.trim().split('\n')).to.have.length(3);
  });

  it('still takes --key wherever a lock is named', async () => {
    for (const line of ['acquire', 'renew', 'describe', 'release', 'acquire', 'break --now'])
      await succeed(lease(`${line} a --key k`));
    expect(await succeed(lease('delete a --key k -o name'))).to.match(/\/a-k-\w{16}\n$/);
  });

  it('keeps the fields of describe and reaper status', async () => {
    const fields = `name namespace summary state guess holder reason acquireTime heldSeconds
      renewedSecondsAgo expiresInSeconds expireTime ttlSeconds holderPod holderSkewSeconds
      transitions key succeededOnce owners dependents staying unlistedKinds labels creationTimestamp
      slotCount slots waiters recentHolders events`;
    const json = async (line: string) => JSON.parse(await succeed(lease(`${line} -o json`)));
    expect(await json('describe held')).to.include.keys(fields.split(/\s+/));
    await succeed(lease('create configmap/owner --ttl 1h --reason why'));
    const status = await json('reaper status');
    expect(status.unconfirmed).to.be.an('array');
    expect(status).to.include({ state: 'running', serverNamespace: 'kubectl-lease' });
    expect(status).to.deep.include({ pauses: [], holds: [], waits: [], problems: [], unknown: [] });
    const [row] = status.items;
    expect(row).to.deep.include({
      namespace: namespace(),
      kind: 'Lease',
      name: 'configmap.owner',
      action: 'delete',
      certain: true,
      reason: 'why',
      staying: [],
      dependents: ['configmap/owner'],
    });
    expect(row.inSeconds).to.be.within(3000, 3700);
    expect(row.why).to.be.a('string');
    expect(await succeed(lease('reaper status'))).to.match(
      /^Reaper: running\n[^]*^NAME +ACTION +WHEN +WHY$/m,
    );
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
      ['run held --no-wait --conflict-exit-code 9 -- true', 9],
      ['renew free', 76],
      ['adopt absent configmap/owner', 76],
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
    const beat = await succeed(lease('heartbeat m --rm -- printenv KUBECTL_LEASE_HEARTBEAT'));
    expect(beat).to.match(/\S/);
    const name = `${namespace()}-run`;
    const line = `heartbeat namespace/${name} --rm -- printenv KUBECTL_LEASE_NAMESPACE`;
    expect(await succeed(lease(line))).to.equal(`${name}\n`);
  });

  it("keeps its tables' columns", async () => {
    const header = async (flags: string) =>
      (await succeed(lease(`list ${flags}`))).split('\n')[0]!.replace(/ +/g, ' ');
    const columns = 'NAME STATE HOLDER RENEWED EXPIRES POD AGE';
    expect(await header('')).to.equal(columns);
    expect(await header('-A -l released')).to.equal(`NAMESPACE ${columns}`);
    expect(await header('-o wide')).to.match(
      new RegExp(`^${columns} REASON TTL TRANSITIONS HELD WAITERS\\b`),
    );
  });
});

describe('the released library', () => {
  const VALUES = [
    ...['LeaseError', 'electLeader', 'keepHeartbeat', 'withLock', 'acquireLock', 'startHeartbeat'],
    ...['ApiError', 'ConfigError', 'InputError', 'NetworkError', 'Refusal'],
  ];
  const TYPES = `ElectionOptions Heartbeat HeartbeatOptions KubeConfigLike LeaseOptions Lock
    LockOptions OwnedObject OwnerReference HeartbeatHandle LockHandle LockHandleOptions`;

  it('keeps its exports, for require and for import', async () => {
    const name = 'kubectl-lease';
    for (const library of [createRequire(import.meta.url)(name), await import(name)]) {
      for (const value of VALUES) expect(library[value], value).to.be.a('function');
      const error = new library.LeaseError('BUSY', 'held');
      expect(error).to.include({ name: 'LeaseError', code: 'BUSY', message: 'held' });
    }
  });

  it('has types that need no file outside their folder', () => {
    const files = readdirSync(projectPath('dist/types'));
    for (const file of files) {
      const text = readFileSync(projectPath(`dist/types/${file}`), 'utf8');
      for (const [, path] of text.matchAll(/from '(.*)'/g))
        expect(files, file).to.include(path.replace(/^\.\/(.*)\.js$/, '$1.d.ts'));
    }
  });

  it('keeps its types', () => {
    const { types } = JSON.parse(readFileSync(projectPath('package.json'), 'utf8'));
    const names = readFileSync(projectPath(types), 'utf8').match(/\w+/g);
    expect(names).to.include.members([...VALUES, ...TYPES.split(/\s+/)]);
  });
});
