import { Counter, Gauge, Histogram, Registry } from 'prom-client';

const OUTCOMES = ['stamped', 'unchanged', 'skipped', 'probe', 'error', 'invalid'] as const;
export type AdmissionOutcome = (typeof OUTCOMES)[number];

const PREFIX = 'kubectl_lease_';
const BUCKETS_SECONDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60];

/** Of each gauge that names tenants' objects. */
export const MAX_SERIES = 1000;
const SUBJECT = ['namespace', 'kind', 'name'];

/** One series of a gauge that has labels. */
export interface Sample {
  readonly gauge: Gauge;
  readonly labels: Readonly<Record<string, string>>;
  readonly value: number;
}

export class Metrics {
  readonly registry = new Registry();

  readonly admissions = this.#counter('admissions', 'Admission requests.', 'outcome');
  readonly admissionSeconds = this.#histogram('admission_duration', 'Time to answer an admission.');
  readonly certificateExpiry = this.#gauge(
    'certificate_expiry_timestamp_seconds',
    'When the certificate being served expires.',
  );
  readonly leader = this.#gauge('leader', '1 on the replica that reaps.');
  readonly unproven = this.#gauge(
    'reaping_held',
    '1 while the leader cannot show that writes work.',
  );
  readonly graces = this.#counter('reaping_holds', 'Times that every pod was given more time.');
  readonly podsWatched = this.#gauge('pods_watched', 'Pods that would be reaped if silent.');
  readonly podsRefused = this.#gauge('pods_refused', 'Pods whose removal is being refused.');
  readonly brakeEngaged = this.#gauge(
    'brake_engaged',
    'Engagements of the brake that are in force.',
  );
  readonly brakeWaiting = this.#gauge(
    'brake_waiting',
    'Namespaces where a deletion waits to see whether the brake will engage.',
  );
  readonly brakeEngagements = this.#counter('brake_engagements', 'Times that the brake engaged.');
  readonly paused = this.#gauge('reaping_paused', 'Pauses that are in force.');
  readonly dryRun = this.#gauge('dry_run', '1 on a replica that was given --dry-run.');
  readonly problems = this.#gauge(
    'reaper_problems',
    'What the leader cannot read, or may not delete.',
  );
  readonly expiry = this.#gauge(
    'expiry_timestamp_seconds',
    'When a subject goes, unless it is renewed.',
    ...SUBJECT,
  );
  readonly ttl = this.#gauge('ttl_seconds', 'The silence after which a subject goes.', ...SUBJECT);
  readonly stuck = this.#gauge(
    'namespace_stuck',
    '1 for each thing that keeps a Namespace that was armed from going.',
    'namespace',
    'cause',
    'name',
  );
  readonly reaps = this.#counter('reaps', 'Pods reaped.', 'reason', 'action');
  readonly reapFailures = this.#counter('reap_failures', 'Reaps that did not succeed.', 'cause');
  readonly reapLag = this.#histogram('reap_lag', 'Time from a deadline to its delete request.');
  readonly lateStamps = this.#counter('late_stamps', 'Leases stamped that the webhook missed.');
  readonly collections = this.#counter('collections', 'Expired Leases collected.', 'action');
  readonly watchFailures = this.#counter('watch_failures', 'Watches that failed.', 'resource');
  readonly apiRequests = this.#counter('api_requests', 'Answered API requests.', 'method');

  readonly #samplers = new Map<Gauge, () => number>();
  readonly #listers = new Set<() => readonly Sample[]>();

  // prom-client's default set would wake the process every 10 ms to time the event loop.
  readonly #cpu = new Counter({
    name: 'process_cpu_seconds_total',
    help: 'User and system CPU time.',
    registers: [this.registry],
  });
  readonly #memory = new Gauge({
    name: 'process_resident_memory_bytes',
    help: 'Resident memory.',
    registers: [this.registry],
  });

  constructor() {
    // A series that first appears at 1 shows no increase, so the alerts would miss it.
    for (const outcome of OUTCOMES) this.admissions.inc({ outcome }, 0);
    for (const cause of ['conflict', 'blocked', 'error']) this.reapFailures.inc({ cause }, 0);
  }

  /** Sets `gauge` from `read` at each scrape until `signal` aborts, and to 0 after that. */
  sample(gauge: Gauge, read: () => number, signal: AbortSignal): void {
    if (signal.aborted) return;
    this.#samplers.set(gauge, read);
    signal.addEventListener('abort', () => this.#samplers.set(gauge, () => 0));
  }

  /** Takes series from `read` at each scrape until `signal` aborts. */
  sampleSeries(read: () => readonly Sample[], signal: AbortSignal): void {
    if (signal.aborted) return;
    this.#listers.add(read);
    signal.addEventListener('abort', () => this.#listers.delete(read));
  }

  scrape(): Promise<string> {
    for (const gauge of [this.expiry, this.ttl, this.stuck]) gauge.reset();
    for (const read of this.#listers)
      for (const { gauge, labels, value } of read()) gauge.set(labels, value);
    for (const [gauge, read] of this.#samplers) gauge.set(read());
    const { user, system } = process.cpuUsage();
    this.#cpu.reset();
    this.#cpu.inc((user + system) / 1e6);
    this.#memory.set(process.memoryUsage.rss());
    return this.registry.metrics();
  }

  #counter<Label extends string>(
    name: string,
    help: string,
    ...labelNames: Label[]
  ): Counter<Label> {
    const registers = [this.registry];
    return new Counter({ name: `${PREFIX}${name}_total`, help, labelNames, registers });
  }

  #gauge(name: string, help: string, ...labelNames: string[]): Gauge {
    return new Gauge({ name: PREFIX + name, help, labelNames, registers: [this.registry] });
  }

  #histogram(name: string, help: string): Histogram {
    const registers = [this.registry];
    const buckets = BUCKETS_SECONDS;
    return new Histogram({ name: `${PREFIX}${name}_seconds`, help, buckets, registers });
  }
}
