// The way out of a dead end, for the end of an error message.

import { hasStatus, messageOf } from '../../shared/kube/errors.js';
import { isShared, whyRefused } from '../../shared/lease/guards.js';
import type { Lease } from '../../shared/lease/lease.js';
import { isFree } from '../../shared/lease/state.js';
import { keyedName } from '../../shared/lock/key.js';
import { keyTextOf } from '../../shared/lock/rules/hold.js';
import { isBroken } from '../../shared/lock/rules/placeholders.js';
import { withoutTickets } from '../../shared/lock/rules/tickets.js';
import type { Leases } from '../../shared/store/client.js';
import { quote } from '../../shared/text/input-error.js';
import { listSome } from '../../shared/text/listing.js';
import type { Invocation } from './command.js';

/** Advice must not hold up an error for long. */
const LOOKUP_MS = 2000;

/** Empty unless `lease` is a held lock. Its own name will do for a keyed lock, and needs no quoting. */
export function breakAdvice({ flags }: Invocation, lease: Lease): string {
  if (isFree(lease) || isShared(lease) || whyRefused(lease, 'free', true)) return '';
  const { name, namespace } = lease.metadata;
  const context = flags.context ? ' with the same --context' : '';
  const line = `kubectl lease break ${name}${flags.namespace ? ` -n ${namespace}` : ''}`;
  return isBroken(lease)
    ? `. It was broken already: if nothing still runs, "${line} --now"${context} frees it`
    : `. If its holder is stuck, "${line}"${context} takes it away safely`;
}

/** The keys of lock `name` that have a Lease. None if they cannot be listed in time. */
async function keysOf(leases: Leases, name: string): Promise<string[]> {
  const stop = new AbortController();
  const cancel = leases.client.clock.after(LOOKUP_MS, () => stop.abort());
  const selection = { labelSelector: withoutTickets(undefined) };
  const found = await leases.list(selection, { signal: stop.signal }).catch(() => undefined);
  cancel();
  return (found?.items ?? []).flatMap((lease) => {
    const key = keyTextOf(lease);
    return key !== undefined && keyedName(name, key) === lease.metadata.name ? [key] : [];
  });
}

/** For a lock that is missing. Empty unless it has keys. */
export async function keyAdvice(leases: Leases, name: string): Promise<string> {
  const keys = (await keysOf(leases, name)).map(quote);
  return keys.length > 0 ? `. It has a lock for each key, so give --key: ${listSome(keys)}` : '';
}

export async function getOrAdvise(leases: Leases, name: string): Promise<Lease> {
  try {
    return await leases.get(name);
  } catch (error) {
    const advice = hasStatus(error, 404) && (await keyAdvice(leases, name));
    throw advice ? new Error(messageOf(error) + advice, { cause: error }) : error;
  }
}
