import { durationMs, oneOf, value, wholeNumber, type Values } from '../../../shared/flags/flag.js';
import { RESYNC_MS, Wait } from '../../../shared/kube/wait.js';
import { liveAmong, msUntilMet, type Condition } from '../../../shared/lease/conditions.js';
import { NAMESPACE_LEASE } from '../../../shared/lease/labels.js';
import { blankLease } from '../../../shared/lease/lease.js';
import {
  holderOf,
  MAX_REMAINDER_MS,
  statusOf,
  type ObservedLease,
} from '../../../shared/lease/state.js';
import { LockCache } from '../../../shared/lock/cache.js';
import { FreezeCache } from '../../../shared/lock/freeze.js';
import { withoutTickets } from '../../../shared/lock/rules/tickets.js';
import type { LeaseInformer, Leases } from '../../../shared/store/client.js';
import { confirmServerTime } from '../../../shared/store/server-time.js';
import { describeHolding } from '../../../shared/store/wording.js';
import { InputError } from '../../../shared/text/input-error.js';
import type { Now } from '../../../shared/time/now.js';
import { openCluster, type Cluster } from '../../cli/cluster.js';
import { defineCommand, type Invocation } from '../../cli/command.js';
import { key, maxSkew, selector } from '../../cli/common-flags.js';
import { EXIT, Failure } from '../../cli/exit.js';
import {
  checkTarget,
  parseNamespace,
  parseParent,
  parseTarget,
  type Target,
} from '../../cli/target.js';
import { qualifiedName } from '../../output/objects.js';
import { changesOnly, retryWarnings } from '../../output/streams.js';

const KINDS = ['live', 'free', 'expired', 'deleted'] as const;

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
  key,
  selector,
  timeout: durationMs('Give up after this long, and exit 75; 0 checks once (default: no limit)'),
  'max-skew': maxSkew,
};

type WaitInvocation = Invocation<Values<typeof FLAGS>>;

function situation(
  namespace: string,
  target: Target | undefined,
  leases: readonly ObservedLease[],
  now: Now,
): string {
  if (!target) return `${liveAmong(leases, now).length} of ${leases.length} Leases are live`;
  const seen = liveAmong(leases, now)[0] ?? leases[0];
  if (!seen) return `lease ${target.name} does not exist in namespace ${namespace}`;
  return `lease ${seen.lease.metadata.name} is ${describeHolding(seen, now)}`;
}

/** The Leases that a wait is about. A lock is free only when all of its slots are, and no freeze covers it. */
function cacheFor(
  leases: Leases,
  target: Target | undefined,
  { args, flags }: WaitInvocation,
  wait: Wait,
): Watched {
  if (target && !target.forPod && (flags.for?.kind ?? 'free') === 'free') {
    const lock = new LockCache(leases, target.name, wait.handlers);
    const side = { name: target.name, parent: parseParent(args[0], flags.key) };
    const freeze = new FreezeCache(leases, side, wait.handlers);
    return {
      async refresh(call) {
        await Promise.all([lock.refreshAll(call), freeze.refreshHolds(call)]);
        const own = lock.get(target.name)?.lease ?? blankLease(leases.namespace ?? '', target.name);
        await freeze.recognise(own, call);
      },
      values: () => [...lock.slots(), ...freeze.holds()],
      run: (signal) => [lock, freeze].forEach((cache) => cache.watch(signal)),
    };
  }
  const selection = target
    ? { name: target.name }
    : { labelSelector: withoutTickets(flags.selector) };
  return leases.informer({ ...wait.handlers, ...selection });
}

interface Watched extends Pick<LeaseInformer, 'refresh' | 'values'> {
  run(signal: AbortSignal): unknown;
}

/** Returns the Leases that met the condition. */
async function untilMet(
  invocation: WaitInvocation,
  { client, namespace }: Cluster,
  target: Target | undefined,
): Promise<ObservedLease[]> {
  const { flags, streams } = invocation;
  const { for: condition = { kind: 'free' }, timeout: waitMs = Infinity } = flags;
  const wait = new Wait(client, { waitMs, onError: retryWarnings(streams) });
  const cache = cacheFor(client.leases(namespace), target, invocation, wait);
  const noteWait = changesOnly(streams);
  let isWatching = false;
  let existed = false;
  let hasRead = false;
  const met = await wait.until<ObservedLease[]>(async (fresh, call) => {
    if (fresh) await cache.refresh(call);
    hasRead = true;
    await confirmServerTime(client, cache.values(), call);
    const leases = cache.values();
    const now = client.now();
    if (target && leases[0]) checkTarget(target, leases[0].lease);
    const metInMs = msUntilMet(condition, leases, now, flags['max-skew']);
    // A silent watch looks just like a silent holder, so an expiry needs a fresh read.
    const restsOnExpiry = leases.some((seen) => statusOf(seen, now).state === 'Expired');
    if (metInMs === 0) return restsOnExpiry && !fresh ? 0 : leases;
    if (waitMs === 0) {
      const isNear = metInMs <= MAX_REMAINDER_MS && liveAmong(leases, now).length === 0;
      return isNear ? client.clock.sleep(metInMs + 1).then(() => 0) : Infinity;
    }
    if (condition.kind === 'expired' && existed && leases.length === 0) {
      throw new Failure(EXIT.lost, 'the Lease was deleted before its expiry was proven');
    }
    if (!isWatching) void cache.run(wait.signal);
    [isWatching, existed] = [true, leases.length > 0];
    const holders = leases.map(({ lease }) => holderOf(lease)).join();
    noteWait(
      `Waiting: ${situation(namespace, target, leases, now)}.`,
      target ? holders : undefined,
    );
    return Math.min(metInMs, RESYNC_MS);
  });
  if (met) return met;
  const why = hasRead
    ? situation(namespace, target, cache.values(), client.now())
    : 'the API server gave no answer';
  throw new Failure(EXIT.busy, waitMs > 0 ? `timed out: ${why}` : why);
}

export const wait = defineCommand({
  name: 'wait',
  usage: 'NAME|pod/NAME|namespace/NAME|-l SELECTOR',
  summary: 'Wait until a Lease is live, free, expired or deleted',
  details:
    'A Lease is free when it is missing, has no holder, or is proven expired, and a lock with slots when they all are. A key is not free while its lock is frozen. With a selector, every Lease must meet the condition. live=N waits until at least N are live, or for 0 until none is. It takes no lock, so the state may change as soon as it returns.',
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
    const inside = flags.key ? undefined : parseNamespace(args[0]);
    const name = inside ? NAMESPACE_LEASE : args[0];
    const target = name === undefined ? undefined : parseTarget(name, flags.key);
    if (Boolean(target) === Boolean(flags.selector))
      throw new InputError('give either a name or --selector');
    if (flags.key && !target) throw new InputError('--key needs the name of a lock');
    if (target && flags.for?.kind === 'count')
      throw new InputError('--for live=N needs --selector');
    const cluster = { ...openCluster(invocation), ...(inside && { namespace: inside }) };
    const leases = await untilMet(invocation, cluster, target);
    const met = target
      ? qualifiedName(target.name)
      : `${situation(cluster.namespace, target, leases, cluster.client.now())}:`;
    streams.line(`${met} condition met`);
    return EXIT.ok;
  },
});
