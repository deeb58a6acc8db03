import { hasStatus } from '../../../shared/kube/errors.js';
import { DEFAULT_TIMEOUT_MS, type Call } from '../../../shared/kube/http/transport.js';
import { liveAmong, msUntilMet, type Condition } from '../../../shared/lease/conditions.js';
import type { Now } from '../../../shared/lease/expiry.js';
import type { Lease } from '../../../shared/lease/lease.js';
import { everHadSlots, otherSlotsSelector } from '../../../shared/lease/slots.js';
import {
  describeHolding,
  holderOf,
  statusOf,
  type ObservedLease,
} from '../../../shared/lease/state.js';
import { withoutTickets } from '../../../shared/lease/tickets.js';
import { MAX_REMAINDER_MS } from '../../../shared/lease/turn.js';
import { readOtherSlots } from '../../../shared/lock/slots.js';
import { LeaseView } from '../../../shared/store/informer.js';
import { confirmServerTime } from '../../../shared/store/server-time.js';
import { InputError } from '../../../shared/text/input-error.js';
import { sleep } from '../../../shared/time/clock.js';
import { openCluster, type Cluster } from '../../cli/cluster.js';
import { defineCommand, type Invocation } from '../../cli/command.js';
import { maxSkew, selector } from '../../cli/common-flags.js';
import { EXIT, Failure } from '../../cli/exit.js';
import { durationMs, oneOf, value, wholeNumber, type Values } from '../../cli/flag.js';
import { checkTarget, parseTarget, type Target } from '../../cli/target.js';
import { qualifiedName } from '../../output/objects.js';
import { changesOnly, retryWarnings } from '../../output/streams.js';

const KINDS = ['live', 'free', 'expired', 'deleted'] as const;
const RETRY_MS = 1000;

function parseCondition(text: string): Condition {
  const count = /^live=(.*)$/is.exec(text)?.[1];
  if (count !== undefined) return { kind: 'count', count: wholeNumber(count) };
  // kubectl wait says "delete".
  return { kind: oneOf(KINDS, text === 'delete' ? 'deleted' : text) };
}

const FLAGS = {
  for: {
    ...value(`${KINDS.join('|')}, or live=N with a selector (default free)`, parseCondition),
    choices: KINDS,
  },
  selector,
  timeout: durationMs('Give up after this long, and exit 75; 0 checks once (default: no limit)'),
  'max-skew': maxSkew,
};

type WaitInvocation = Invocation<Values<typeof FLAGS>>;

function situation(target: Target | undefined, leases: readonly ObservedLease[], now: Now): string {
  if (!target) return `${liveAmong(leases, now).length} of ${leases.length} Leases are live`;
  const seen = liveAmong(leases, now)[0] ?? leases[0];
  if (!seen) return `lease ${target.name} does not exist`;
  return `lease ${seen.lease.metadata.name} is ${describeHolding(seen, now)}`;
}

class Wait {
  readonly #view: LeaseView;
  readonly #condition: Condition;
  readonly #noteWait: ReturnType<typeof changesOnly>;
  readonly #warn: (error: unknown) => void;
  #refusal: Error | undefined;
  /** The lock has had slots, and is free only when they all are. */
  #hasSlots = false;
  #mayList = true;

  constructor(
    private readonly invocation: WaitInvocation,
    private readonly cluster: Cluster,
    private readonly target: Target | undefined,
  ) {
    this.#view = new LeaseView(cluster.client.leases(cluster.namespace), this.#onError);
    this.#condition = invocation.flags.for ?? { kind: 'free' };
    this.#noteWait = changesOnly(invocation.streams);
    this.#warn = retryWarnings(invocation.streams);
  }

  get leases(): ObservedLease[] {
    return this.#view.all();
  }

  async checkOnce(): Promise<void> {
    await this.#read();
    const metInMs = this.#metInMs();
    if (metInMs === 0) return;
    if (metInMs <= MAX_REMAINDER_MS && liveAmong(this.leases, this.#now()).length === 0) {
      await sleep(metInMs + 1);
      await this.#read();
      if (this.#metInMs() === 0) return;
    }
    throw new Failure(EXIT.busy, this.#situation());
  }

  async block(timeoutMs: number): Promise<void> {
    const endMs = this.#now().monotonicMs + timeoutMs;
    // A short --timeout still leaves time for one answer.
    const isLimited = timeoutMs < DEFAULT_TIMEOUT_MS && !this.invocation.flags['request-timeout'];
    await this.#read(isLimited ? { timeoutMs: Math.max(timeoutMs, MAX_REMAINDER_MS) } : {});
    if (this.#metInMs() === 0) return;
    const { signal } = new AbortController();
    if (this.target) this.#view.follow(this.target.name, signal);
    if (!this.#mayList) {
      for (const { lease } of this.leases) this.#view.follow(lease.metadata.name, signal);
    } else if (!this.target || this.#hasSlots) {
      this.#view.watch(this.#selector(), this.#isSelected, signal);
    }
    for (let existed = false; this.#now().monotonicMs < endMs;) {
      if (this.#refusal) throw this.#refusal;
      await confirmServerTime(this.cluster.client.transport, this.leases);
      if (await this.#isMet(endMs)) return;
      if (this.#condition.kind === 'expired' && existed && this.leases.length === 0) {
        throw new Failure(EXIT.lost, 'the Lease was deleted before its expiry was proven');
      }
      existed = this.leases.length > 0;
      const holders = this.leases.map(({ lease }) => holderOf(lease)).join();
      this.#noteWait(`Waiting: ${this.#situation()}.`, this.target ? holders : undefined);
      await this.#view.notifier.wait(
        Math.min(this.#metInMs() || RETRY_MS, MAX_REMAINDER_MS, endMs - this.#now().monotonicMs),
      );
    }
    throw new Failure(EXIT.busy, `timed out: ${this.#situation()}`);
  }

  /** A silent watch looks just like a silent holder, so an expiry needs a fresh reading. */
  async #isMet(endMs: number): Promise<boolean> {
    if (this.#metInMs() > 0) return false;
    const now = this.#now();
    if (!this.leases.some((seen) => statusOf(seen, now).state === 'Expired')) return true;
    try {
      await this.#read({ timeoutMs: Math.min(endMs - now.monotonicMs, MAX_REMAINDER_MS) });
      return this.#metInMs() === 0;
    } catch (error) {
      this.#onError(error);
      return false;
    }
  }

  readonly #onError = (error: unknown): void => {
    if (!hasStatus(error, 403)) return this.#warn(error);
    this.#refusal = error;
    this.#view.notifier.notify();
  };

  #now(): Now {
    return this.cluster.client.now();
  }

  #selector(): string {
    const { target, invocation } = this;
    return target ? otherSlotsSelector(target.name) : withoutTickets(invocation.flags.selector);
  }

  readonly #isSelected = ({ metadata }: Lease): boolean => metadata.name !== this.target?.name;

  async #read(call?: Call): Promise<void> {
    if (this.target) {
      await this.#view.read(this.target.name, call);
      const seen = this.#view.get(this.target.name);
      this.#hasSlots ||= this.#condition.kind === 'free' && (!seen || everHadSlots(seen.lease));
    }
    if (!this.target || this.#hasSlots) {
      await this.#view
        .list(this.#selector(), this.#isSelected, call)
        .catch(async (error: unknown) => {
          if (!this.target || !hasStatus(error, 403)) throw error;
          this.#mayList = false;
          const others = await readOtherSlots(
            this.cluster.client.leases(this.cluster.namespace),
            this.target.name,
            call,
          );
          for (const { metadata } of others) await this.#view.read(metadata.name, call);
        });
    }
    await confirmServerTime(this.cluster.client.transport, this.leases, call);
  }

  #metInMs(): number {
    const { target, leases } = this;
    if (target && leases[0]) checkTarget(target, leases[0].lease);
    return msUntilMet(this.#condition, leases, this.#now(), this.invocation.flags['max-skew']);
  }

  #situation(): string {
    return situation(this.target, this.leases, this.#now());
  }
}

export const wait = defineCommand({
  name: 'wait',
  usage: 'NAME|pod/NAME|-l SELECTOR',
  summary: 'Wait until a Lease is live, free, expired or deleted',
  details:
    'A Lease is free when it is missing, has no holder, or is proven expired, and a lock with slots when they all are. With a selector, every Lease must meet the condition. live=N waits until at least N are live, or for 0 until none is. It takes no lock, so the state may change as soon as it returns.',
  examples: [
    [
      'Is a change freeze on? Exits 75 if so, and says whose',
      'kubectl lease wait deploy --for free --timeout 0',
    ],
    ['Wait for three members', 'kubectl lease wait -l app=agent --for live=3 --timeout 2m'],
  ],
  flags: FLAGS,
  arity: [0, 1],
  completes: ['leases'],
  async run(invocation) {
    const { args, flags, streams } = invocation;
    const target = args.length > 0 ? parseTarget(args[0]) : undefined;
    if (Boolean(target) === Boolean(flags.selector))
      throw new InputError('give either a name or --selector');
    if (target && flags.for?.kind === 'count')
      throw new InputError('--for live=N needs --selector');
    const cluster = openCluster(invocation);
    const waiting = new Wait(invocation, cluster, target);
    await (flags.timeout === 0 ? waiting.checkOnce() : waiting.block(flags.timeout ?? Infinity));
    const met = target
      ? qualifiedName(target.name)
      : `${situation(target, waiting.leases, cluster.client.now())}:`;
    streams.line(`${met} condition met`);
    return EXIT.ok;
  },
});
