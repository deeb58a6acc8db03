import { toggle, type Values } from '../../../shared/flags/flag.js';
import { ApiError, messageOf } from '../../../shared/kube/errors.js';
import { recordEvent } from '../../../shared/kube/events.js';
import { whoAmI } from '../../../shared/kube/reviews.js';
import { isUntimed } from '../../../shared/lease/expiry.js';
import type { Lease } from '../../../shared/lease/lease.js';
import {
  firstObserved,
  holderOf,
  isFree,
  msUntilAvailable,
  statusOf,
} from '../../../shared/lease/state.js';
import { isSameAcquisition, released } from '../../../shared/lease/transitions.js';
import { LockCache } from '../../../shared/lock/cache.js';
import { localIdentity } from '../../../shared/lock/identity.js';
import { saveEnding } from '../../../shared/lock/release.js';
import { withEnding } from '../../../shared/lock/rules/history.js';
import { broken, isBroken } from '../../../shared/lock/rules/placeholders.js';
import type { Client } from '../../../shared/store/client.js';
import { checkAllowed } from '../../../shared/store/errors.js';
import { AGAIN, withLease } from '../../../shared/store/update.js';
import { formatWait } from '../../../shared/text/duration.js';
import { InputError, quote } from '../../../shared/text/input-error.js';
import { keyAdvice } from '../../cli/advice.js';
import { openCluster } from '../../cli/cluster.js';
import { defineCommand, type Invocation } from '../../cli/command.js';
import { force, key, maxSkew, reason, WRITE_FLAGS } from '../../cli/common-flags.js';
import { EXIT, Failure } from '../../cli/exit.js';
import { parseLockName } from '../../cli/target.js';
import { Results } from '../../output/objects.js';

/** While waiting, look this often for someone who has freed it sooner. */
const RECHECK_MS = 2000;

const FLAGS = {
  now: toggle('Free it at once, though the old holder may still be working'),
  key,
  reason,
  wait: toggle('Return only when it is free, or has a new holder'),
  force,
  'max-skew': maxSkew,
  ...WRITE_FLAGS,
};

type BreakInvocation = Invocation<Values<typeof FLAGS>>;

interface Outcome {
  readonly lease: Lease;
  /** Undefined if there was nothing to break. */
  readonly victim: Lease | undefined;
}

function breakSlot(
  { flags }: BreakInvocation,
  client: Client,
  namespace: string,
  name: string,
  who: string,
): Promise<Outcome> {
  const leases = client.leases(namespace);
  let victim: Lease | undefined;
  return withLease(leases, name, async (seen) => {
    if (!seen)
      throw new ApiError(
        404,
        `lease ${name} does not exist in namespace ${namespace}${await keyAdvice(leases, name)}`,
      );
    const { lease } = seen;
    checkAllowed(lease, 'free', true);
    if (isFree(lease) || (isBroken(lease) && !flags.now)) return { lease, victim };
    checkAllowed(lease, 'free', flags.force);
    if (victim && holderOf(victim) !== holderOf(lease) && !isBroken(lease)) {
      throw new Failure(
        EXIT.busy,
        `lock ${name} has just passed to ${quote(holderOf(lease))}, and was not broken`,
      );
    }
    victim = lease;
    const now = client.now();
    const isExpired = msUntilAvailable(seen, now, flags['max-skew']) <= 0;
    const ended = withEnding(lease, { how: isExpired ? 'expired' : 'broken' }, now.wallMs);
    const next =
      flags.now || isExpired
        ? released(ended, now.wallMs)
        : broken(ended, who, flags.reason, now.wallMs);
    return { lease: await saveEnding(leases, next), victim };
  });
}

/** Clears the placeholder once the old holder's time is up, so that nobody has to wait again. */
function outlast(
  client: Client,
  placeholder: Lease,
  maxSkewMs: number | undefined,
): Promise<Lease> {
  const leases = client.leases(placeholder.metadata.namespace);
  return withLease(leases, placeholder.metadata.name, async (seen) => {
    if (!seen || !isSameAcquisition(seen.lease, placeholder)) return seen?.lease ?? placeholder;
    const waitMs = msUntilAvailable(seen, client.now(), maxSkewMs);
    if (waitMs <= 0) return leases.save(released(seen.lease, client.now().wallMs));
    await client.clock.sleep(Math.min(waitMs, RECHECK_MS));
    return AGAIN;
  });
}

async function reportBreak(
  { flags, streams }: BreakInvocation,
  client: Client,
  { lease, victim }: Outcome,
  who: string,
): Promise<void> {
  if (victim && !client.dryRun) {
    const how = `${flags.now ? ', at once' : ''}${flags.reason ? `: ${flags.reason}` : ''}`;
    const message = `${who} (${localIdentity()}) took the lock from ${quote(holderOf(victim))}${how}`;
    await recordEvent(client, lease, 'LockBroken', message).catch((error: unknown) => {
      streams.warn(`no Event was recorded: ${messageOf(error)}`);
    });
  }
  if (!isBroken(lease)) return;
  if (isUntimed(lease)) {
    streams.warn(
      `the program that uses ${lease.metadata.name} does not renew it, so it will not notice the break, and it stays locked out until --now or --wait frees the lock`,
    );
  }
  const { remainingMs } = statusOf(firstObserved(lease, client.now()), client.now());
  streams.note(
    `${lease.metadata.name} is free in ${formatWait(remainingMs)}, once the old holder has had time to stop. If nothing is running, --now frees it at once.`,
  );
}

async function runBreak(invocation: BreakInvocation): Promise<number> {
  const { args, flags } = invocation;
  const name = parseLockName(args[0], flags.key);
  if (flags.now && flags.wait) throw new InputError('give --now or --wait, not both');
  const { client, namespace } = openCluster(invocation);
  const who = (await whoAmI(client).catch(() => undefined)) ?? localIdentity();
  const outcomes: Outcome[] = [];
  const breakOne = async (slot: string): Promise<void> => {
    const outcome = await breakSlot(invocation, client, namespace, slot, who);
    outcomes.push(outcome);
    await reportBreak(invocation, client, outcome, who);
  };
  const cache = new LockCache(client.leases(namespace), name);
  await cache.refreshAll();
  for (const { lease } of cache.slots()) {
    if (lease.metadata.name === name || !isFree(lease)) await breakOne(lease.metadata.name);
  }
  // With nothing to break, this reports the missing Lease.
  if (outcomes.length === 0) await breakOne(name);

  const results = new Results(invocation);
  for (const { lease, victim } of outcomes) {
    const waits = flags.wait && isBroken(lease) && !client.dryRun;
    const final = waits ? await outlast(client, lease, flags['max-skew']) : lease;
    results.add(final, victim ? 'broken' : `is already ${isFree(lease) ? 'free' : 'broken'}`);
  }
  results.finish(outcomes.length === 1);
  return EXIT.ok;
}

export const breakLock = defineCommand({
  name: 'break',
  suggestFor: ['unlock', 'steal'],
  usage: 'NAME',
  summary: 'Take a lock from its holder, safely',
  details:
    'It puts a placeholder in as the holder for one ttl, or two if another program held it. The old holder sees that it has lost the lock, and stops before a new one can start. A lock with slots is taken from every holder. An Event records who broke it, and why.',
  examples: [
    [
      'Stop a stuck deploy, and wait until the lock is free',
      'kubectl lease break deploy --wait --reason "stuck since noon"',
    ],
    [
      'Free a lock whose holder is dead, and which never expires',
      'kubectl lease break tfstate --now --reason "runner was deleted"',
    ],
  ],
  flags: FLAGS,
  arity: [1, 1],
  completes: ['leases'],
  run: runBreak,
});
