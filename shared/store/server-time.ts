import type { Call, Transport } from '../kube/http/transport.js';
import { whoAmI } from '../kube/reviews.js';
import { clocksDisagree } from '../lease/expiry.js';
import { statusOf, type ObservedLease } from '../lease/state.js';

const TIMEOUT_MS = 5000;

/** If the API server does not tell its time, expiry is proven by observation alone. */
async function askTime(transport: Transport, call?: Call): Promise<void> {
  if (transport.now().serverMs !== undefined || !transport.serverClock.mayAsk()) return;
  await whoAmI(transport, { timeoutMs: TIMEOUT_MS, ...call }).catch(() => undefined);
}

/** For showing times: where the Date header and this machine disagree, the API server decides. */
export async function settleClocks(transport: Transport, call?: Call): Promise<void> {
  if (clocksDisagree(transport.now())) await askTime(transport, call);
}

/** For acting on `leases`: one that looks expired may look so by a proxy's clock alone. */
export async function confirmServerTime(
  transport: Transport,
  leases: readonly ObservedLease[],
  call?: Call,
): Promise<void> {
  const now = transport.now();
  const states = leases.map((seen) => statusOf(seen, now).state);
  if (states.includes('Expired')) await askTime(transport, call);
  else if (states.includes('Live')) await settleClocks(transport, call);
}
