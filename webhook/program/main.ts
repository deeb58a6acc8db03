import { setMaxListeners } from 'node:events';
import { hostname } from 'node:os';
import { setFlagsFromString } from 'node:v8';
import pino, { type Logger } from 'pino';
import { resolveConnection } from '../../shared/kube/config/context.js';
import { hasStatus, messageOf } from '../../shared/kube/errors.js';
import { Transport } from '../../shared/kube/http/transport.js';
import { uniqueHolder } from '../../shared/lock/identity.js';
import { logWriter, outputSettled, replaceStream, STDERR, STDOUT } from '../../shared/output.js';
import { PRODUCT, VERSION } from '../../shared/product.js';
import { Client } from '../../shared/store/client.js';
import { InputError } from '../../shared/text/input-error.js';
import { admitter } from '../admission/handler.js';
import { Namespaces } from '../cache/namespaces.js';
import { serveFiles } from '../certs/files.js';
import { SharedSecret } from '../certs/shared-secret.js';
import { campaign, runAsObserver } from '../controllers/leadership.js';
import { RealInstall } from '../controllers/real-install.js';
import { Metrics } from '../metrics.js';
import { parseOptions, type Options } from '../options.js';
import type { Runtime } from '../runtime.js';
import { checkFenceApplies } from './fence-check.js';
import { Listeners } from './listeners.js';

const START_CHECK_MS = 2000;

function connect(options: Options, log: Logger): Runtime {
  const metrics = new Metrics();
  metrics.dryRun.set(Number(options.dryRun));
  const connection = resolveConnection({ kubeconfig: options.kubeconfig }, process.env);
  const trace = (line: string): void =>
    metrics.apiRequests.inc({ method: line.slice(0, line.indexOf(' ')) });
  return { client: new Client(new Transport(connection, { trace })), log, metrics, options };
}

/** A server whose own namespace is misspelt could never lead. Any other fault may pass. */
async function checkNamespaceExists({ client, options }: Runtime): Promise<void> {
  try {
    await client.namespaces().get(options.namespace, { once: true, timeoutMs: START_CHECK_MS });
  } catch (error) {
    if (!hasStatus(error, 404) || error.kind !== 'namespaces') return;
    throw new InputError(`--namespace: there is no namespace ${options.namespace}`);
  }
}

async function keepCertificate(
  runtime: Runtime,
  listeners: Listeners,
  realInstall: RealInstall | undefined,
  signal: AbortSignal,
): Promise<void> {
  const { tlsFiles, webhook } = runtime.options;
  if (tlsFiles) return serveFiles(tlsFiles, listeners.present, runtime.log, signal);
  if (!webhook?.secret) return;
  const names = { ...webhook, secret: webhook.secret };
  const shared = (until: AbortSignal): SharedSecret =>
    new SharedSecret(runtime, names, listeners.present, until);
  if (!realInstall) return shared(signal).run();
  return realInstall.alternate(
    { alone: (until) => shared(until).run(), beside: (until) => shared(until).borrow() },
    signal,
  );
}

async function run(runtime: Runtime): Promise<void> {
  const { log, options } = runtime;
  const identity = uniqueHolder(process.env.POD_NAME || hostname(), runtime.client.clock);
  const namespaces = new Namespaces(runtime);
  const listeners = new Listeners(runtime, admitter(runtime, namespaces));
  // Leadership is given up at the signal. Admission needs the rest until the drain is over.
  const stopping = new AbortController();
  const drained = new AbortController();
  setMaxListeners(0, stopping.signal, drained.signal);
  const signalled = new Promise<string>((resolve) => {
    process.on('SIGTERM', resolve).on('SIGINT', resolve);
  });
  async function shutDown(): Promise<void> {
    log.info({ signal: await signalled }, 'draining');
    stopping.abort();
    await listeners.drain();
    drained.abort();
  }

  await checkNamespaceExists(runtime);
  log.info({ version: VERSION, identity, dryRun: options.dryRun }, 'starting');
  await listeners.listen();
  const realInstall = options.dryRun ? new RealInstall(runtime) : undefined;
  const alone = (until: AbortSignal): Promise<void> =>
    campaign(runtime, namespaces, identity, until);
  const beside = (until: AbortSignal): Promise<void> => runAsObserver(runtime, namespaces, until);
  await Promise.all([
    checkFenceApplies(runtime, stopping.signal),
    realInstall?.run(drained.signal),
    keepCertificate(runtime, listeners, realInstall, drained.signal),
    namespaces.informer.run(drained.signal),
    realInstall
      ? realInstall.alternate({ alone, beside }, stopping.signal)
      : alone(stopping.signal),
    shutDown(),
  ]);
  log.info('stopped');
}

/**
 * Left alone, V8 trades memory for speed, and a stream of watch events is nearly all garbage.
 * These two flags are read at each collection, so they work after start-up, unlike the size limits.
 */
function keepHeapSmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1');
  setFlagsFromString('--heap-growing-percent=25');
}

/** A log that nobody reads loses lines, and stops neither admission nor the leader's renewals. */
function openLog(): Logger {
  const onDropped = (lines: number): void =>
    log.warn({ lines }, 'dropped log lines, because the log was not being read');
  const log: Logger = pino(
    {
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
    },
    { write: logWriter(STDOUT, onDropped) },
  );
  replaceStream('stderr', logWriter(STDERR, onDropped));
  return log;
}

async function main(): Promise<number> {
  keepHeapSmall();
  const log = openLog();
  try {
    const options = parseOptions(process.argv.slice(2));
    if (options) await run(connect(options, log));
    return 0;
  } catch (error) {
    process.stderr.write(`${PRODUCT}: ${messageOf(error).replace(/\s+/g, ' ')}\n`);
    return error instanceof InputError ? 2 : 1;
  }
}

void main().then(async (code) => {
  // Only the log is left to wait for, and another signal need not.
  process.removeAllListeners('SIGTERM').removeAllListeners('SIGINT');
  await outputSettled();
  process.exit(code);
});
