import { setMaxListeners } from 'node:events';
import { hostname } from 'node:os';
import { setFlagsFromString } from 'node:v8';
import pino, { type Logger } from 'pino';
import { resolveConnection } from '../shared/kube/config/context.js';
import { messageOf } from '../shared/kube/errors.js';
import { Transport } from '../shared/kube/http/transport.js';
import { uniqueHolder } from '../shared/lock/identity.js';
import { logWriter, outputSettled, replaceStream, STDERR, STDOUT } from '../shared/output.js';
import { PRODUCT, VERSION } from '../shared/product.js';
import { Client } from '../shared/store/client.js';
import { InputError } from '../shared/text/input-error.js';
import { admitter } from './admission/handler.js';
import { serveFiles } from './certs/files.js';
import { SharedSecret } from './certs/shared-secret.js';
import { campaign } from './controllers/leadership.js';
import { Metrics } from './metrics.js';
import { Namespaces } from './namespaces.js';
import { parseOptions, type Options } from './options.js';
import type { Runtime } from './runtime.js';
import { Server } from './server.js';

function connect(options: Options, log: Logger): Runtime {
  const metrics = new Metrics();
  const connection = resolveConnection({ kubeconfig: options.kubeconfig }, process.env);
  const trace = (line: string): void =>
    metrics.apiRequests.inc({ method: line.slice(0, line.indexOf(' ')) });
  return { client: new Client(new Transport(connection, { trace })), log, metrics, options };
}

async function run(runtime: Runtime): Promise<void> {
  const { log, options } = runtime;
  const identity = uniqueHolder(process.env.POD_NAME || hostname(), runtime.client.clock);
  const namespaces = new Namespaces(runtime);
  const server = new Server(runtime, admitter(runtime, namespaces));
  // Leadership is given up at the signal. Admission needs the rest until the drain is over.
  const [stopping, drained] = [new AbortController(), new AbortController()];
  setMaxListeners(0, stopping.signal, drained.signal);
  const signalled = new Promise<string>((resolve) => {
    process.on('SIGTERM', resolve).on('SIGINT', resolve);
  });
  async function shutDown(): Promise<void> {
    log.info({ signal: await signalled }, 'draining');
    stopping.abort();
    await server.drain();
    drained.abort();
  }

  log.info({ version: VERSION, identity, dryRun: options.dryRun }, 'starting');
  await server.listen();
  await Promise.all([
    options.tlsFiles
      ? serveFiles(options.tlsFiles, server.present, log, drained.signal)
      : new SharedSecret(runtime, server.present, drained.signal).run(),
    namespaces.informer.run(drained.signal),
    campaign(runtime, namespaces, identity, stopping.signal),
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
  setFlagsFromString('--heap-growing-percent=50');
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
