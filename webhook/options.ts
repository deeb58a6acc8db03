import yargs from 'yargs';
import type { Labels } from '../shared/kube/objects.js';
import { DEFAULT_MAX_SKEW_MS } from '../shared/lease/expiry.js';
import { MIN_RUN_TTL_SECONDS, RUN_TTL_SECONDS } from '../shared/lease/schedule.js';
import { PRODUCT, VERSION } from '../shared/product.js';
import { parseDurationMs } from '../shared/text/duration.js';
import { InputError, quote } from '../shared/text/input-error.js';
import { checkLabels, checkNamespace, checkSelector, parseLabels } from '../shared/text/names.js';

const MAX_PORT = 65_535;

export interface Options {
  readonly kubeconfig: string | undefined;
  readonly namespace: string;
  readonly host: string | undefined;
  readonly port: number;
  readonly metricsPort: number;
  readonly tlsFiles: { readonly cert: string; readonly key: string } | undefined;
  readonly leafValiditySeconds: number;
  readonly drainMs: number;
  readonly watchTimeoutSeconds: number;
  readonly leaderTtlSeconds: number;
  readonly stampLabels: Labels;
  readonly maxSkewMs: number;
  readonly missingLeaseGraceMs: number;
  readonly gracePeriodSeconds: number | undefined;
  readonly gcSelector: string | undefined;
  readonly dryRun: boolean;
  readonly maxReapsPerSecond: number;
}

const text = (describe: string, fallback?: string) =>
  ({ type: 'string', requiresArg: true, describe, default: fallback }) as const;

const FLAGS = {
  kubeconfig: text('Kubeconfig file, to run outside a cluster'),
  namespace: text("The server's own namespace", PRODUCT),
  host: text('Address to listen on, in place of all'),
  port: text('HTTPS port of the webhook', '10250'),
  'metrics-port': text('HTTP port of /healthz, /readyz and /metrics', '8080'),
  'tls-cert': text("Certificate file to serve, in place of the server's own"),
  'tls-key': text('Key file of that certificate'),
  'leaf-validity': text("Lifetime of the server's own certificate", '365d'),
  drain: text('Time to keep serving after SIGTERM', '5s'),
  'watch-timeout': text('Time after which a watch is opened again', '30s'),
  'leader-ttl': text('Time after which a silent leader is replaced', `${RUN_TTL_SECONDS}s`),
  'stamp-label': text('Another key=value for stamped Leases; may be repeated'),
  'max-skew': text("How far API servers' clocks may differ", `${DEFAULT_MAX_SKEW_MS / 1000}s`),
  'missing-lease-grace': text('Time that a labelled pod may go without a Lease', '10m'),
  'grace-period': text("Time for a reaped pod to stop, in place of the pod's own"),
  'gc-selector': text('Also collect expired Leases that match this label selector'),
  'max-reaps-per-second': text('Most pods to reap in one second', '20'),
  'dry-run': { type: 'boolean', describe: 'Delete nothing, and log what would be deleted' },
} as const;

type Flag = keyof typeof FLAGS;

function wholeNumber(value: string, min: number, max: number): number {
  if (/^\d+$/.test(value) && Number(value) >= min && Number(value) <= max) return Number(value);
  throw new InputError(`${quote(value)} is not a whole number from ${min} to ${max}`);
}

function wholeSeconds(value: string, min: number): number {
  const seconds = parseDurationMs(value) / 1000;
  if (Number.isInteger(seconds) && seconds >= min) return seconds;
  throw new InputError(`${quote(value)} is not a whole number of seconds, ${min}s at least`);
}

function optionsFrom(given: Readonly<Partial<Record<Flag, unknown>>>): Options {
  const all = (flag: Flag): string[] => [given[flag] ?? []].flat().map(String);
  // The last one wins, so that a kustomize patch can append a flag.
  const last = (flag: Flag): string | undefined => all(flag).at(-1);
  function read<T>(flag: Flag, parse: (value: string) => T): T {
    try {
      if (last(flag)?.trim() === '') throw new InputError('the value must not be empty');
      return parse(last(flag) ?? '');
    } catch (cause) {
      if (!(cause instanceof InputError)) throw cause;
      throw new InputError(`--${flag}: ${cause.message}`, { cause });
    }
  }
  const optional = <T>(flag: Flag, parse: (value: string) => T): T | undefined =>
    last(flag) === undefined ? undefined : read(flag, parse);

  const [cert, key] = [optional('tls-cert', String), optional('tls-key', String)];
  if (!cert !== !key) throw new InputError('--tls-cert and --tls-key must be given together');
  return {
    kubeconfig: optional('kubeconfig', String),
    namespace: read('namespace', checkNamespace),
    host: optional('host', String),
    port: read('port', (value) => wholeNumber(value, 0, MAX_PORT)),
    metricsPort: read('metrics-port', (value) => wholeNumber(value, 0, MAX_PORT)),
    tlsFiles: cert && key ? { cert, key } : undefined,
    leafValiditySeconds: read('leaf-validity', (value) => wholeSeconds(value, 5)),
    drainMs: read('drain', parseDurationMs),
    watchTimeoutSeconds: read('watch-timeout', (value) => wholeSeconds(value, 1)),
    leaderTtlSeconds: read('leader-ttl', (value) => wholeSeconds(value, MIN_RUN_TTL_SECONDS)),
    stampLabels: read('stamp-label', () => checkLabels(parseLabels(all('stamp-label')))),
    maxSkewMs: read('max-skew', parseDurationMs),
    missingLeaseGraceMs: read('missing-lease-grace', (value) => wholeSeconds(value, 1) * 1000),
    gracePeriodSeconds: optional('grace-period', (value) => wholeSeconds(value, 0)),
    gcSelector: optional('gc-selector', checkSelector),
    dryRun: given['dry-run'] === true,
    maxReapsPerSecond: read('max-reaps-per-second', (value) => wholeNumber(value, 1, 10_000)),
  };
}

/** Undefined if the arguments asked for the help or the version, which is then printed. */
export function parseOptions(args: readonly string[]): Options | undefined {
  // yargs reads any value but "true" as false, which would turn a mistyped brake off.
  const mistyped = args.find((arg) => /^--dry-run=(?!(true|false)$)/.test(arg));
  if (mistyped) throw new InputError(`${quote(mistyped)}: --dry-run is either true or false`);
  const given = yargs([...args])
    .scriptName('webhook.cjs')
    .usage(`The ${PRODUCT} server: the admission webhook and the reaper.\n\nUsage: $0 [flags]`)
    .example('$0 --kubeconfig ~/.kube/config --host 127.0.0.1 --dry-run', '')
    .parserConfiguration({ 'camel-case-expansion': false, 'boolean-negation': false })
    .options(FLAGS)
    .version(VERSION)
    .locale('en')
    .wrap(null)
    .strict()
    .exitProcess(false)
    .fail((message) => {
      throw new InputError(`${message}: see --help`);
    })
    .parseSync();
  if (given.help || given.version) return undefined;
  if (given._.length > 0) throw new InputError(`unexpected argument ${quote(String(given._[0]))}`);
  return optionsFrom(given);
}
