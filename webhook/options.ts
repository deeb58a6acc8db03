import {
  durationMs,
  repeated,
  toggle,
  value,
  withDefault,
  type Flag,
  type Flags,
} from '../shared/flags/flag.js';
import { parserFor } from '../shared/flags/parser.js';
import type { Labels } from '../shared/kube/objects.js';
import { DEFAULT_MAX_SKEW_MS } from '../shared/lease/expiry.js';
import { CERTIFICATE_SECRET, DEFAULT_MISSING_LEASE_GRACE_MS } from '../shared/lease/labels.js';
import { MIN_RUN_TTL_SECONDS, RUN_TTL_SECONDS } from '../shared/lock/rules/schedule.js';
import { PRODUCT, VERSION } from '../shared/product.js';
import type { WebhookNames } from '../shared/reaping/report.js';
import { parseDurationMs } from '../shared/text/duration.js';
import { InputError, quote } from '../shared/text/input-error.js';
import {
  checkLabels,
  checkName,
  checkNamespace,
  checkSelector,
  parseLabels,
} from '../shared/text/names.js';

export interface Options {
  readonly kubeconfig: string | undefined;
  readonly namespace: string;
  /** Undefined unless the server is confined. */
  readonly namespaces: readonly string[] | undefined;
  /** Undefined under --no-webhook. */
  readonly webhook: WebhookNames | undefined;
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
  /** A subject with a shorter ttl gets no warning, and no gauge. */
  readonly minWarningTtlMs: number;
  /** The longest that the brake stays engaged. 0 turns it off. */
  readonly brakeMs: number;
  /** The admin gave that time, so it runs even while no heartbeat at all gets through. */
  readonly isBrakeLimitHard: boolean;
  readonly gracePeriodSeconds: number | undefined;
  readonly gcSelector: string | undefined;
  readonly dryRun: boolean;
  readonly maxReapsPerSecond: number;
}

function nonEmpty(given: string): string {
  if (given.trim() !== '') return given;
  throw new InputError('the value must not be empty');
}

function between(min: number, max: number): (given: string) => number {
  return (given) => {
    if (/^\d+$/.test(given) && Number(given) >= min && Number(given) <= max) return Number(given);
    throw new InputError(`${quote(given)} is not a whole number from ${min} to ${max}`);
  };
}

function seconds(describe: string, min: number): Flag<number | undefined> {
  return value(describe, (given) => {
    const count = parseDurationMs(given) / 1000;
    if (Number.isInteger(count) && count >= min) return count;
    throw new InputError(`${quote(given)} is not a whole number of seconds, ${min}s at least`);
  });
}

function namespaceList(texts: readonly string[]): string[] | undefined {
  const names = texts.flatMap((text) => text.split(',')).map(checkNamespace);
  return names.length > 0 ? [...new Set(names)] : undefined;
}

const DEFAULT_BRAKE_SECONDS = 900;

const port = between(0, 65_535);

const FLAGS = {
  kubeconfig: value('Kubeconfig file, to run outside a cluster', nonEmpty),
  namespace: withDefault(PRODUCT, value("The server's own namespace", checkNamespace)),
  namespaces: repeated('Work only in these namespaces: a,b', namespaceList),
  'no-webhook': toggle('Serve no webhook, and keep no certificate'),
  'webhook-configuration': withDefault(
    PRODUCT,
    value('The configuration whose caBundle it keeps', checkName),
  ),
  service: withDefault(PRODUCT, value('The Service that leads to the webhook', checkName)),
  secret: withDefault(
    CERTIFICATE_SECRET,
    value('The Secret that holds its own certificates', checkName),
  ),
  host: value('Address to listen on, in place of all', nonEmpty),
  port: withDefault('10250', value('HTTPS port of the webhook', port)),
  'metrics-port': withDefault('8080', value('HTTP port of /healthz, /readyz and /metrics', port)),
  'tls-cert': value("Certificate file to serve, in place of the server's own", nonEmpty),
  'tls-key': value('Key file of that certificate', nonEmpty),
  'leaf-validity': withDefault('365d', seconds("Lifetime of the server's own certificate", 5)),
  drain: withDefault('5s', durationMs('Time to keep serving after SIGTERM')),
  'watch-timeout': withDefault('30s', seconds('Time after which a watch is opened again', 1)),
  'leader-ttl': withDefault(
    `${RUN_TTL_SECONDS}s`,
    seconds('Time after which a silent leader is replaced', MIN_RUN_TTL_SECONDS),
  ),
  'stamp-label': repeated('Another key=value for stamped Leases; may be repeated', (texts) =>
    checkLabels(parseLabels(texts)),
  ),
  'max-skew': withDefault(
    `${DEFAULT_MAX_SKEW_MS / 1000}s`,
    durationMs("How far API servers' clocks may differ"),
  ),
  'missing-lease-grace': withDefault(
    `${DEFAULT_MISSING_LEASE_GRACE_MS / 60_000}m`,
    seconds('Time that a labelled pod may go without a Lease', 1),
  ),
  'min-warning-ttl': withDefault(
    '1h',
    seconds('Shortest ttl that gets a warning before it ends', 1),
  ),
  'mass-expiry-hold': seconds('Hard limit on the brake, in place of its 15m; 0 turns it off', 0),
  'grace-period': seconds("Time for a reaped pod to stop, in place of the pod's own", 0),
  'gc-selector': value('Also collect expired Leases that match this label selector', checkSelector),
  'max-reaps-per-second': withDefault(
    '20',
    value('Most pods to reap in one second', between(1, 10_000)),
  ),
  'dry-run': toggle('Delete nothing, and log what would be deleted'),
};

/** Gives a toggle its value, unless one follows it: the server accepts `--dry-run false`. */
function spellOut(arg: string, index: number, args: readonly string[]): string {
  const bare = arg.startsWith('--') && (FLAGS as Flags)[arg.slice(2)]?.bare;
  return bare && (args[index + 1] ?? '-').startsWith('-') ? `${arg}=${bare}` : arg;
}

/** Undefined if the arguments asked for the help or the version, which is then printed. */
export function parseOptions(args: readonly string[]): Options | undefined {
  const flags = parserFor(FLAGS)
    .scriptName('webhook.cjs')
    .usage(`The ${PRODUCT} server: the admission webhook and the reaper.\n\nUsage: $0 [flags]`)
    .example('$0 --kubeconfig ~/.kube/config --host 127.0.0.1 --dry-run', '')
    .help()
    .version(VERSION)
    .wrap(null)
    .parseSync(args.map(spellOut));
  if (flags.help || flags.version) return undefined;
  if (flags._.length > 0) throw new InputError(`unexpected argument ${quote(String(flags._[0]))}`);
  const { kubeconfig, namespace, host, port, 'tls-cert': cert, 'tls-key': key } = flags;
  if (!cert !== !key) throw new InputError('--tls-cert and --tls-key must be given together');
  if (cert && flags['no-webhook']) throw new InputError('--no-webhook has no use for --tls-cert');
  const { 'webhook-configuration': configuration, service, secret } = flags;
  const webhook = { configuration, service, secret: cert ? undefined : secret };
  return {
    kubeconfig,
    namespace,
    namespaces: flags.namespaces,
    webhook: flags['no-webhook'] ? undefined : webhook,
    host,
    port,
    metricsPort: flags['metrics-port'],
    tlsFiles: cert && key ? { cert, key } : undefined,
    leafValiditySeconds: flags['leaf-validity'],
    drainMs: flags.drain,
    watchTimeoutSeconds: flags['watch-timeout'],
    leaderTtlSeconds: flags['leader-ttl'],
    stampLabels: flags['stamp-label'],
    maxSkewMs: flags['max-skew'],
    missingLeaseGraceMs: flags['missing-lease-grace'] * 1000,
    minWarningTtlMs: flags['min-warning-ttl'] * 1000,
    brakeMs: (flags['mass-expiry-hold'] ?? DEFAULT_BRAKE_SECONDS) * 1000,
    isBrakeLimitHard: flags['mass-expiry-hold'] !== undefined,
    gracePeriodSeconds: flags['grace-period'],
    gcSelector: flags['gc-selector'],
    dryRun: flags['dry-run'],
    maxReapsPerSecond: flags['max-reaps-per-second'],
  };
}
