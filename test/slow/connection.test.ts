// kubectl and the plugin get the same files and flags. Nobody has rights in the namespaces used
// here, so the API server's refusal names the user and the namespace that each of them chose.

import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createHttpsServer, get } from 'node:https';
import { dirname, join } from 'node:path';
import { expect } from 'chai';
import { dump } from 'js-yaml';
import { createAuthority } from '../../scripts/control-plane/authority.js';
import {
  cluster,
  enterSandbox,
  kubectl,
  lease,
  startProxy,
  tempDirectory,
  words,
  type Args,
  type CommandOptions,
  type Result,
} from '../support/index.js';
import { listen, startGateway, startSocks, startTunnel } from '../integration/plugin/relays.js';
import { startOnTerminal } from '../integration/plugin/terminal.js';

const REFUSED = 'refused';
const SECRET = 'a-very-secret-word';
/** Only the test's own proxies know this host. */
const HIDDEN = { server: 'https://api.cluster.test:6443', 'tls-server-name': 'kubernetes' };

let folder: string;
/** Takes the place of localhost:8080, where kubectl goes when it is left without a server. */
let fallback: Awaited<ReturnType<typeof listen>>;

function write(name: string, content: string | Buffer | object, mode = 0o600) {
  const path = join(folder, name);
  mkdirSync(dirname(path), { recursive: true });
  const isRaw = typeof content === 'string' || Buffer.isBuffer(content);
  writeFileSync(path, isRaw ? content : dump(content, { skipInvalid: true }), { mode });
  return path;
}

interface Parts {
  cluster?: object;
  user?: object;
  context?: object;
}

function config(parts: Parts = {}) {
  const { server, caFile, tokens } = cluster();
  return {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'dev',
    clusters: [
      { name: 'local', cluster: { server, 'certificate-authority': caFile, ...parts.cluster } },
    ],
    users: [
      { name: 'me', user: parts.user ?? { token: tokens.alice } },
      { name: 'bob', user: { token: tokens.bob } },
    ],
    contexts: [
      {
        name: 'dev',
        context: { cluster: 'local', user: 'me', namespace: 'one', ...parts.context },
      },
      { name: 'other', context: { cluster: 'local', user: 'bob', namespace: 'two' } },
    ],
  };
}

const using = (parts?: Parts) => ({ kubeconfig: write('config', config(parts)) });

function outcomeOf({ code, stdout, stderr }: Result) {
  const output = stdout + stderr;
  const [, user, namespace] = /User "(.*?)" cannot list .* namespace "(.*?)"/.exec(output) ?? [];
  if (user) return `${user} in ${namespace}`;
  return code === 0 ? 'allowed' : REFUSED;
}

function isolated(options: CommandOptions) {
  const env = { HOME: folder, KUBERNETES_MASTER: `http://${fallback.address}`, ...options.env };
  return { cwd: folder, ...options, env };
}

/** Returns what the plugin said. */
async function bothGive(expected: string, options: CommandOptions, args: Args = []) {
  const theirs = await kubectl(['get', 'leases', ...words(args)], isolated(options));
  const ours = await lease(['list', ...words(args)], isolated(options));
  expect(outcomeOf(theirs), `kubectl said: ${theirs.stderr}`).to.equal(expected);
  expect(outcomeOf(ours), `the plugin said: ${ours.stderr}`).to.equal(expected);
  for (const secret of [SECRET, ...Object.values(cluster().tokens)]) {
    expect(ours.stdout + ours.stderr).not.to.include(secret);
  }
  return ours.stderr;
}

describe('the connection, beside kubectl', () => {
  before(() => enterSandbox());
  beforeEach(async () => {
    folder = tempDirectory();
    fallback = await listen(createServer((_, response) => response.writeHead(404).end()));
  });

  describe('files', () => {
    it('reads ~/.kube/config when KUBECONFIG is unset or empty', async () => {
      write('.kube/config', config());
      await bothGive('alice in one', { env: { KUBECONFIG: undefined } });
      await bothGive('alice in one', { env: { KUBECONFIG: '' } });
    });

    it('lets the first file win the current context', async () => {
      const a = write('a', config());
      const b = write('b', { ...config(), 'current-context': 'other' });
      await bothGive('alice in one', { kubeconfig: `${a}:${b}` });
      await bothGive('bob in two', { kubeconfig: `${b}:${a}` });
    });

    it("takes the first file's entry whole", async () => {
      const a = write('a', config({ context: { namespace: undefined } }));
      const b = write('b', config({ user: { token: cluster().tokens.admin, as: 'carol' } }));
      await bothGive('alice in default', { kubeconfig: `${a}:${b}` });
    });

    it('joins entries from several files, past missing, empty and repeated ones', async () => {
      const { clusters, users, contexts } = config();
      const files = [
        join(folder, 'missing'),
        write('empty', ''),
        '',
        write('clusters', { clusters }),
        write('users', { users, 'current-context': '' }),
        join(folder, 'users'),
        write('contexts', { contexts, 'current-context': 'other' }),
      ];
      await bothGive('bob in two', { kubeconfig: files.join(':') });
    });

    it('stops at a malformed file, and does not quote it', async () => {
      const bad = write('bad', `users:\n- user:\n    token: ${SECRET}\n\t  x: [`);
      const said = await bothGive(REFUSED, { kubeconfig: `${write('a', config())}:${bad}` });
      expect(said).to.include(`"${bad}": line 4`);
    });

    it('takes --kubeconfig as one file that must exist', async () => {
      const b = write('b', { ...config(), 'current-context': 'other' });
      await bothGive('bob in two', using(), '--kubeconfig b');
      await bothGive(REFUSED, using(), '--kubeconfig missing');
      await bothGive(REFUSED, using(), `--kubeconfig ${b}:${b}`);
    });

    it('resolves a path from the file that names it', async () => {
      write('deep/ca.crt', cluster().read('ca.crt'));
      write('deep/secrets/token', `${cluster().tokens.bob}\n`);
      const parts = {
        cluster: { 'certificate-authority': 'ca.crt' },
        user: { tokenFile: './secrets/token' },
      };
      write('deep/config', config(parts));
      await bothGive('bob in one', { kubeconfig: 'deep/config' });
    });

    const spellings: Record<string, (yaml: string) => string | Buffer> = {
      'a BOM and CRLF': (yaml) => `\ufeff${yaml.replaceAll('\n', '\r\n')}`,
      'UTF-16': (yaml) => Buffer.from(`\ufeff${yaml}`, 'utf16le'),
      'JSON indented with tabs': () => JSON.stringify(config(), undefined, '\t'),
      'unknown fields, nulls and comments': (yaml) => `# a\n---\n${yaml}x: [1]\npreferences: ~\n`,
      'a second document': (yaml) => `${yaml}---\ncurrent-context: other\n`,
      'a repeated key': (yaml) => `current-context: other\n${yaml}`,
      'a name like a date': (yaml) => yaml.replaceAll(': dev', ': 2026-01-01'),
      'a name in another script': (yaml) => yaml.replaceAll(': dev', ': 開発 👩‍💻'),
      "Python's tags": (yaml) =>
        yaml
          .replace(': one', `: !!binary ${btoa('one')}`)
          .replaceAll(': dev', ': !!python/unicode dev'),
      'anchors and merges': (yaml) =>
        `x: &base {namespace: one}\n${yaml.replace('namespace: one', '<<: *base')}`,
    };
    for (const [name, spell] of Object.entries(spellings)) {
      it(`reads a file with ${name}`, async () => {
        await bothGive('alice in one', { kubeconfig: write('config', spell(dump(config()))) });
      });
    }

    it('names the context, cluster or user that does not exist', async () => {
      for (const what of ['context', 'cluster', 'user']) {
        const said = await bothGive(REFUSED, using(), `--${what} nope`);
        expect(said).to.include(`${what} "nope" does not exist`);
      }
      const said = await bothGive(REFUSED, using({ context: { cluster: 'Local' } }));
      expect(said).to.include('cluster "Local" does not exist');
    });

    it('connects nowhere with no configuration, or no current context', async () => {
      const sole = { ...config(), 'current-context': '', contexts: config().contexts.slice(0, 1) };
      for (const KUBECONFIG of [undefined, write('sole', sole)]) {
        const { code, stderr } = await lease('list', isolated({ env: { KUBECONFIG } }));
        expect(code).to.equal(1);
        expect(stderr).to.match(/^error: no cluster is configured.*\n$/);
      }
      expect(fallback.sockets.size).to.equal(0);
    });
  });

  describe('flags', () => {
    const cases = {
      '-nci': 'alice in ci',
      '-n=ci -oname': 'alice in ci',
      '-n first --namespace last --request-timeout=50': 'alice in last',
      '--namespace=': 'alice in one',
      '--context other': 'bob in two',
      '--user bob --cluster=local -v=8': 'bob in one',
    };
    for (const [args, expected] of Object.entries(cases)) {
      it(`reads ${args}`, () => bothGive(expected, using(), args));
    }

    it('needs no file when the flags say everything', async () => {
      const { server, caFile, tokens } = cluster();
      const args = `-s ${server} --token ${tokens.bob} --certificate-authority ${caFile}`;
      await bothGive('bob in default', { env: { KUBECONFIG: undefined } }, args);
    });
  });

  describe('credentials', () => {
    const certificate = async (name: string) => {
      const { cert, key } = await cluster().issueCertificate({ name });
      return {
        cert,
        key,
        data: { 'client-certificate-data': btoa(cert), 'client-key-data': btoa(key) },
        files: {
          'client-certificate': write(`${name}.crt`, cert),
          'client-key': write(`${name}.key`, key),
        },
      };
    };

    it('logs in with a client certificate, as data, as files or by flag', async () => {
      const [carol] = [await certificate('carol'), await certificate('dave')];
      const flags = '--client-certificate dave.crt --client-key dave.key';
      await bothGive('carol in one', using({ user: carol.data }));
      await bothGive('carol in one', using({ user: carol.files }));
      await bothGive('dave in one', using({ user: carol.files }), flags);
    });

    it('refuses a certificate with no key, with the wrong key, or given twice', async () => {
      const [carol, dave] = [await certificate('carol'), await certificate('dave')];
      for (const user of [
        { 'client-certificate': 'carol.crt' },
        { ...carol.data, 'client-key-data': btoa(dave.key) },
        { ...carol.data, ...dave.files },
      ]) {
        expect(await bothGive(REFUSED, using({ user }))).to.match(/^error: .*client.*\n$/);
      }
    });

    it('prefers tokenFile to a token, unless the file cannot be read', async () => {
      const { alice, bob } = cluster().tokens;
      const tokenFile = write('token', bob);
      await bothGive('bob in one', using({ user: { token: alice, tokenFile } }));
      await bothGive('bob in one', using({ user: { tokenFile } }), `--token ${alice}`);
      await bothGive('alice in one', using({ user: { token: alice, tokenFile: 'missing' } }));
      await bothGive(REFUSED, using({ user: { tokenFile: 'missing' } }));
    });

    it('refuses a bad token without printing it, even with -v', async () => {
      const said = await bothGive(REFUSED, using({ user: { token: SECRET } }), '-v=9');
      expect(said).to.include('you must be logged in');
      await bothGive(REFUSED, using({ user: { token: `${SECRET}\nx` } }), '-v=9');
      await bothGive(REFUSED, using({ user: { token: [SECRET] } }), '-v=9');
    });

    it('takes a context without a user', async () => {
      const options = using({ context: { user: undefined } });
      await bothGive('bob in one', options, `--token ${cluster().tokens.bob}`);
      expect(outcomeOf(await lease('list', options))).to.equal('system:anonymous in one');
    });

    it('sends the id-token of an oidc auth-provider until it expires', async () => {
      const proxy = await startProxy();
      const jwt = (exp: number) => `e30.${Buffer.from(`{"exp":${exp}}`).toString('base64url')}.x`;
      const withToken = (token: string) => {
        const user = { 'auth-provider': { name: 'oidc', config: { 'id-token': token } } };
        return using({ cluster: { server: proxy.url }, user });
      };
      expect((await lease('list', withToken(jwt(1)))).stderr).to.include('id-token has expired');
      expect(proxy.requests).to.deep.equal([]);
      await lease('list', withToken(jwt(9e9)));
      expect(proxy.requests[0]?.headers.authorization).to.equal(`Bearer ${jwt(9e9)}`);
    });

    it('impersonates with the same headers', async () => {
      const proxy = await startProxy();
      const user = {
        token: cluster().tokens.admin,
        as: 'carol',
        'as-uid': '7',
        'as-groups': ['a', 'b'],
        'as-user-extra': { 'example.com/why': ['x', 'y'] },
      };
      const options = using({ cluster: { server: proxy.url }, user });
      for (const [args, name, groups] of [
        ['', 'carol', 'a, b'],
        ['--as dave', 'dave', 'a, b'],
        ['--as-group c --as-group d,e --as-uid 8', 'carol', 'c, d,e'],
      ] as const) {
        await bothGive(`${name} in one`, options, args);
        const [theirs, ours] = proxy.requests
          .splice(0)
          .filter(({ path }) => path.endsWith('/leases'))
          .map(({ headers }) => Object.entries(headers).filter(([key]) => /^imperson/.test(key)))
          .map((entries) => Object.fromEntries(entries));
        expect(ours).to.deep.equal(theirs).and.include({ 'impersonate-group': groups });
      }
    });

    it('refuses to impersonate a group without a user', async () => {
      expect(await bothGive(REFUSED, using(), '--as-group a')).to.include('add --as');
    });
  });

  describe('exec plugins', () => {
    const apiVersion = 'client.authentication.k8s.io/v1';
    const answer = (status: object, version = apiVersion) =>
      `printf '%s\\n' '${JSON.stringify({ apiVersion: version, kind: 'ExecCredential', status })}'`;
    const asBob = (version?: string) => answer({ token: cluster().tokens.bob }, version);
    function plugin(script: string, fields: object = {}) {
      write('bin/login', `#!/bin/sh\n${script}\n`, 0o755);
      return { exec: { apiVersion, command: './bin/login', interactiveMode: 'Never', ...fields } };
    }

    it('gives a plugin the same arguments, environment and KUBERNETES_EXEC_INFO', async () => {
      const record = 'printf \'["%s", "%s", %s]@\' "$*" "$REGION" "$KUBERNETES_EXEC_INFO" >> log';
      const user = plugin(`${record}\n${asBob()}`, {
        args: ['get-token', '1.10'],
        env: [{ name: 'REGION', value: 'north' }],
        provideClusterInfo: true,
      });
      const extensions = [{ name: 'client.authentication.k8s.io/exec', extension: { id: 7 } }];
      const parts = { user, cluster: { extensions, 'tls-server-name': 'kubernetes' } };
      await bothGive('bob in one', using(parts));
      const calls = readFileSync(join(folder, 'log'), 'utf8').split('@').slice(0, -1);
      const [theirs, ours] = calls.map((line) => JSON.parse(line));
      expect(calls).to.have.length(2);
      expect(ours).to.deep.equal(theirs).and.include.members(['get-token 1.10', 'north']);
    });

    it('takes v1beta1 with no interactiveMode, and a command on PATH', async () => {
      const version = `${apiVersion}beta1`;
      const fields = { apiVersion: version, interactiveMode: undefined, command: 'login' };
      const env = { PATH: `${folder}/bin:${process.env.PATH}` };
      await bothGive('bob in one', { ...using({ user: plugin(asBob(version), fields) }), env });
    });

    it('takes a client certificate from a plugin', async () => {
      const { cert, key } = await cluster().issueCertificate({ name: 'carol' });
      const user = plugin(answer({ clientCertificateData: cert, clientKeyData: key }));
      await bothGive('carol in one', using({ user }));
    });

    it('does not run a plugin when a token is given', async () => {
      const args = `--token ${cluster().tokens.alice}`;
      await bothGive('alice in one', using({ user: plugin('exit 1') }), args);
    });

    it("runs only what kuberc allows, and not another program from the kubeconfig's PATH", async () => {
      write('other/login', '#!/bin/sh\nexit 1\n', 0o755);
      const fields = { command: 'login', env: [{ name: 'PATH', value: `${folder}/other` }] };
      const config = using({ user: plugin(asBob(), fields) });
      const options = isolated({ ...config, env: { PATH: `${folder}/bin`, KUBERC: undefined } });
      const head = { apiVersion: 'kubectl.config.k8s.io/v1beta1', kind: 'Preference' };
      write('.kube/kuberc', { ...head, credentialPluginPolicy: 'DenyAll' });
      expect((await lease('list', options)).stderr).to.match(/not allowed: .*kuberc.*"DenyAll"/);
      const credentialPluginAllowlist = [{ name: 'login' }];
      write('.kube/kuberc', {
        ...head,
        credentialPluginPolicy: 'Allowlist',
        credentialPluginAllowlist,
      });
      expect(outcomeOf(await lease('list', options))).to.equal('bob in one');
    });

    const faults: Record<string, [() => object, string]> = {
      fails: [() => plugin('echo log in first >&2; exit 3'), 'log in first\nerror: the exec'],
      'is missing': [() => plugin('', { command: './x', installHint: 'Get x.' }), 'found. Get x.'],
      'prints a bare token': [() => plugin(`echo ${SECRET}`), 'output: it must be JSON'],
      'prints another version': [() => plugin(asBob(`${apiVersion}beta1`)), 'must have apiVersion'],
      'prints no credential': [() => plugin(answer({})), 'neither a token nor a certificate'],
      'needs a terminal': [() => plugin(asBob(), { interactiveMode: 'Always' }), 'not a terminal'],
    };
    for (const [name, [user, message]] of Object.entries(faults)) {
      it(`says so when a plugin ${name}`, async () => {
        expect(await bothGive(REFUSED, using({ user: user() }))).to.include(message);
      });
    }

    it('lets a plugin prompt on a terminal', async () => {
      const script = [
        'echo "$KUBERNETES_EXEC_INFO" | grep -q \'"interactive":true\' || exit 1',
        'printf "Code: " >&2; read -r code; [ "$code" = 1234 ] || exit 1',
        asBob(),
      ].join('\n');
      const options = isolated(using({ user: plugin(script, { interactiveMode: 'IfAvailable' }) }));
      for (const line of ['kubectl get leases', 'kubectl lease list']) {
        const terminal = startOnTerminal(line, options);
        await terminal.waitFor('Code: ');
        terminal.write('1234\n');
        expect(outcomeOf(await terminal.exited), terminal.stdout).to.equal('bob in one');
      }
    });
  });

  describe('TLS', () => {
    const noAuthority = { 'certificate-authority': undefined };

    it('trusts only the given authority, which a flag replaces', async () => {
      const { cert } = await createAuthority('another');
      const wrong = using({
        cluster: { ...noAuthority, 'certificate-authority-data': btoa(cert) },
      });
      expect(await bothGive(REFUSED, wrong)).to.include('certificate');
      await bothGive('alice in one', wrong, `--certificate-authority ${cluster().caFile}`);
      await bothGive('alice in one', wrong, '--insecure-skip-tls-verify');
      await bothGive(REFUSED, using({ cluster: noAuthority }));
    });

    it('trusts a given certificate that is not a root', async () => {
      const parts = { cluster: { 'certificate-authority': cluster().file('serving.crt') } };
      await bothGive('alice in one', using(parts));
    });

    it("trusts the machine's authorities when none is given, and only then", async () => {
      const env = { SSL_CERT_FILE: cluster().caFile };
      // On macOS, kubectl asks the keychain and ignores this variable.
      const ours = await lease('list', { ...using({ cluster: noAuthority }), env });
      expect(outcomeOf(ours)).to.equal('alice in one');
      const another = write('another.crt', (await createAuthority('another')).cert);
      await bothGive(REFUSED, { ...using({ cluster: { 'certificate-authority': another } }), env });
    });

    it('skips the check only when no authority is given as well', async () => {
      const insecure = { 'insecure-skip-tls-verify': true };
      await bothGive('alice in one', using({ cluster: { ...insecure, ...noAuthority } }));
      await bothGive(REFUSED, using({ cluster: insecure }));
    });

    it('is not made insecure by NODE_TLS_REJECT_UNAUTHORIZED', async () => {
      const env = { NODE_TLS_REJECT_UNAUTHORIZED: '0' };
      await bothGive(REFUSED, { ...using({ cluster: noAuthority }), env });
    });

    it('checks the certificate against tls-server-name, which --server resets', async () => {
      const options = using({ cluster: { 'tls-server-name': 'wrong.test' } });
      await bothGive(REFUSED, options);
      await bothGive('alice in one', options, '--tls-server-name kubernetes');
      await bothGive('alice in one', options, `--server ${cluster().server}`);
    });

    it('speaks HTTP/1.1 with DISABLE_HTTP2, to a front that offers HTTP/2 and cannot speak it', async () => {
      const identity = { cert: cluster().read('serving.crt'), key: cluster().read('serving.key') };
      const front = createHttpsServer({ ...identity, ALPNProtocols: ['h2', 'http/1.1'] });
      front.on('request', ({ url, headers }, response) => {
        const options = { headers, ca: cluster().read('ca.crt'), agent: false };
        get(cluster().server + url, options, (reply) =>
          reply.pipe(response.writeHead(reply.statusCode!, reply.headers)),
        );
      });
      const options = using({ cluster: { server: `https://${(await listen(front)).address}` } });
      await bothGive(REFUSED, options, '--request-timeout 1s');
      await bothGive('alice in one', { ...options, env: { DISABLE_HTTP2: '1' } });
    });

    it('sends no credential to an http:// server, and keeps its path', async () => {
      const gateway = await startGateway('/k8s/c-1');
      const server = `http://${gateway.address}/k8s/c-1/`;
      await bothGive('bob in one', using({ cluster: { server } }));
      expect(gateway.seen.filter((headers) => headers.authorization)).to.deep.equal([]);
    });

    it('takes host:port as plain HTTP when nothing asks for TLS', async () => {
      const { address } = await startGateway();
      await bothGive('bob in one', using({ cluster: { server: address, ...noAuthority } }));
    });
  });

  describe('proxies', () => {
    it('goes through proxy-url, whatever the environment says', async () => {
      const { address } = await startTunnel();
      const options = using({ cluster: { ...HIDDEN, 'proxy-url': `http://${address}` } });
      const env = { HTTPS_PROXY: fallback.address, NO_PROXY: '*' };
      await bothGive('alice in one', { ...options, env });
    });

    it('goes through HTTPS_PROXY, in either case and with no scheme', async () => {
      const { address, asked } = await startTunnel();
      const options = using({ cluster: HIDDEN });
      await bothGive('alice in one', { ...options, env: { HTTPS_PROXY: `http://${address}` } });
      await bothGive('alice in one', { ...options, env: { https_proxy: address } });
      expect([...new Set(asked)]).to.deep.equal(['api.cluster.test:6443']);
    });

    it('logs in to a proxy, and never prints its password', async () => {
      const { address } = await startTunnel({ login: 'me:p@ss' });
      const via = (login: string) =>
        using({ cluster: { ...HIDDEN, 'proxy-url': `http://${login}@${address}` } });
      await bothGive('alice in one', via('me:p%40ss'));
      const said = await bothGive(REFUSED, via(`me:${SECRET}`), '-v=9');
      expect(said).to.include(`through the proxy ${address}`).and.include('407');
    });

    it("trusts an https:// proxy by the cluster's authority", async () => {
      const { address, asked } = await startTunnel({ tls: true });
      await bothGive('alice in one', using({ cluster: { 'proxy-url': `https://${address}` } }));
      expect(asked.length).to.be.at.least(2);
    });

    it('lets a SOCKS proxy resolve the name', async () => {
      const { address, asked } = await startSocks();
      const parts = { cluster: { ...HIDDEN, 'proxy-url': `socks5://${address}` } };
      await bothGive('alice in one', using(parts));
      expect([...new Set(asked)]).to.deep.equal(['api.cluster.test:6443']);
    });

    it('goes through HTTP_PROXY to an http:// server', async () => {
      const { address } = await startGateway();
      const options = using({ cluster: { server: 'http://api.cluster.test:8001' } });
      await bothGive('bob in one', { ...options, env: { HTTP_PROXY: address } });
    });

    it('bypasses the proxy for loopback, and for what NO_PROXY names', async () => {
      const HTTPS_PROXY = fallback.address;
      await bothGive('alice in one', { ...using(), env: { HTTPS_PROXY } });
      // 0.0.0.0 reaches this machine, but is not exempt as a loopback address is.
      const server = cluster().server.replace('127.0.0.1', '0.0.0.0');
      const options = using({ cluster: { ...HIDDEN, server } });
      for (const NO_PROXY of ['*', 'a.test, 0.0.0.0/8']) {
        await bothGive('alice in one', { ...options, env: { HTTPS_PROXY, NO_PROXY } });
      }
      expect(fallback.sockets.size).to.equal(0);
      const { address, asked } = await startTunnel();
      const env = { HTTPS_PROXY: address, NO_PROXY: '10.0.0.0/8,0.0.0.0:1' };
      await bothGive('alice in one', { ...options, env });
      expect(asked.length).to.be.at.least(2);
    });
  });
});
