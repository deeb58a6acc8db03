import { spawn } from 'node:child_process';
import type { Socket } from 'node:net';
import { isatty } from 'node:tty';
import * as v from 'valibot';
import { logWriter, STDERR } from '../../output.js';
import { formatDuration } from '../../text/duration.js';
import { codeOf } from '../../text/error-text.js';
import { quote } from '../../text/input-error.js';
import { MIB } from './config-files.js';
import type { Environment, Secrets } from './connection.js';
import { ConfigError } from './errors.js';
import { allowedCommand } from './kuberc.js';
import { checked, mapping, text, type ClusterEntry, type ExecEntry } from './schema.js';

const V1 = 'client.authentication.k8s.io/v1';
const V1BETA1 = 'client.authentication.k8s.io/v1beta1';
/** Long enough to log in through a browser. A plugin that hangs must not block every retry. */
const PLUGIN_TIMEOUT_MS = 300_000;
const MAX_OUTPUT_BYTES = MIB;
/** A wrong local clock can make every credential look expired. Then a 401 decides. */
const MIN_VALID_MS = 1000;

const relayStderr = logWriter(STDERR, () =>
  relayStderr("Warning: some of the exec plugin's messages were dropped\n"),
);

const SHAPE = mapping({
  apiVersion: text,
  status: mapping({
    token: text,
    clientCertificateData: text,
    clientKeyData: text,
    expirationTimestamp: text,
  }),
});

/** The parser's own message would quote the output, which may hold a token. */
const CREDENTIAL = v.pipe(v.string(), v.parseJson(undefined, 'JSON'), SHAPE);

function isInteractive({ apiVersion, interactiveMode }: ExecEntry): boolean {
  const mode = interactiveMode ?? (apiVersion === V1BETA1 ? 'IfAvailable' : undefined);
  if (mode === 'Never') return false;
  if (mode === 'IfAvailable') return isatty(0);
  if (mode !== 'Always') {
    throw new ConfigError('the exec plugin needs an interactiveMode: Never, IfAvailable or Always');
  }
  if (isatty(0)) return true;
  throw new ConfigError('the exec plugin must prompt, but standard input is not a terminal');
}

function clusterInfo({
  extensions,
  'certificate-authority-data': ca,
  ...rest
}: ClusterEntry): object {
  const config = extensions?.find(({ name }) => name === 'client.authentication.k8s.io/exec');
  const set = Object.entries(rest).filter(
    ([key, value]) => value && key !== 'certificate-authority',
  );
  const authority = { 'certificate-authority-data': ca && Buffer.from(ca).toString('base64') };
  return { ...Object.fromEntries(set), ...authority, config: config?.extension ?? null };
}

function capture(
  exec: ExecEntry,
  env: Environment,
  interactive: boolean,
  isRefresh: boolean,
): Promise<string> {
  const what = `the exec plugin ${quote(exec.command ?? '')}`;
  return new Promise((resolve, reject) => {
    const child = spawn(exec.command ?? '', exec.args ?? [], {
      env,
      // Renewals depend on a refresh, so a stderr that nobody reads must not block it.
      stdio: [
        interactive ? 'inherit' : 'ignore',
        'pipe',
        isRefresh && !interactive ? 'pipe' : 'inherit',
      ],
    });
    (child.stderr as Socket | null)?.on('data', relayStderr).unref();
    const stdout = child.stdout as Socket;
    if (isRefresh) {
      // Nobody may be waiting for it, and then it must not keep the process alive.
      child.unref();
      stdout.unref();
    }
    const stop = (why: string): void => {
      reject(new ConfigError(`${what} ${why}`));
      child.kill('SIGKILL');
      // A child of the plugin may hold the pipe open.
      stdout.destroy();
    };
    const tooSlow = `did not finish within ${formatDuration(PLUGIN_TIMEOUT_MS)}`;
    const timer = setTimeout(stop, PLUGIN_TIMEOUT_MS, tooSlow).unref();
    const chunks: Buffer[] = [];
    let bytes = 0;
    stdout.on('data', (chunk: Buffer) => {
      chunks.push(chunk);
      bytes += chunk.length;
      if (bytes > MAX_OUTPUT_BYTES) stop(`printed over the limit of ${MAX_OUTPUT_BYTES / MIB} MiB`);
    });
    child.on('error', (cause) => {
      const why = codeOf(cause) === 'ENOENT' ? 'was not found' : `cannot run (${codeOf(cause)})`;
      const hint = exec.installHint ? `. ${exec.installHint.replace(/\s+/g, ' ').trim()}` : '';
      reject(new ConfigError(`${what} ${why}${hint}`, { cause }));
    });
    // Not the child's own 'close': a browser that the plugin started may keep stderr open.
    const printed = new Promise((done) => stdout.on('close', done));
    child.on('exit', (code, signal) => {
      void printed.then(() => {
        clearTimeout(timer);
        if (code === 0) resolve(Buffer.concat(chunks).toString());
        else reject(new ConfigError(`${what} failed with ${signal ?? `exit code ${code}`}`));
      });
    });
  });
}

function parseCredential(output: string, { apiVersion, anyOutputVersion }: ExecEntry): Secrets {
  const where = "the exec plugin's output";
  const { status, ...credential } = checked(CREDENTIAL, output, where);
  if (!anyOutputVersion && credential.apiVersion !== apiVersion) {
    throw new ConfigError(`${where} must have apiVersion ${apiVersion}, as the kubeconfig says`);
  }
  const { token, clientCertificateData: cert, clientKeyData: key } = status;
  if (!token && !(cert && key)) {
    throw new ConfigError(`${where} has neither a token nor a certificate with its key`);
  }
  const leftMs = Date.parse(status.expirationTimestamp ?? '') - Date.now();
  const validForMs = Number.isNaN(leftMs) ? Infinity : Math.max(leftMs, MIN_VALID_MS);
  return { token, cert, key, validForMs };
}

/** Runs a client-go credential plugin. */
export async function runExecPlugin(
  exec: ExecEntry,
  cluster: ClusterEntry,
  env: Environment,
  isRefresh: boolean,
): Promise<Secrets> {
  const { apiVersion } = exec;
  if (!exec.command) throw new ConfigError('the exec plugin has no command');
  if (apiVersion !== V1 && apiVersion !== V1BETA1) {
    throw new ConfigError(`the exec plugin's apiVersion must be ${V1} or ${V1BETA1}`);
  }
  const command = allowedCommand(exec.command, env, relayStderr);
  const interactive = isInteractive(exec);
  const own = Object.fromEntries(
    (exec.env ?? []).map(({ name = '', value = '' }) => [name, value]),
  );
  const spec = { cluster: exec.provideClusterInfo ? clusterInfo(cluster) : undefined, interactive };
  const info = JSON.stringify({ kind: 'ExecCredential', apiVersion, spec });
  const output = await capture(
    { ...exec, command },
    { ...env, ...own, KUBERNETES_EXEC_INFO: info },
    interactive,
    isRefresh,
  );
  return parseCredential(output, exec);
}
