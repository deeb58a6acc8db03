import type { KubeClient } from '../kube/client.js';
import type { Call } from '../kube/http/transport.js';
import { whoAmI } from '../kube/reviews.js';
import { statusOf, type ObservedLease } from '../lease/state.js';
import { clocksDisagree } from '../time/now.js';

const TIMEOUT_MS = 5000;

/** If the API server does not tell its time, expiry is proven by observation alone. */
export async function askTime(client: KubeClient, call?: Call): Promise<void> {
  if (client.now().serverMs !== undefined || !client.transport.serverClock.mayAsk()) return;
  await whoAmI(client, { ...call, timeoutMs: TIMEOUT_MS }).catch(() => undefined);
}

/** For showing times: where the Date header and this machine disagree, the API server decides. */
export async function settleClocks(client: KubeClient, call?: Call): Promise<void> {
  if (clocksDisagree(client.now())) await askTime(client, call);
}

/** For acting on `leases`: one that looks expired may look so by a proxy's clock alone. */
export async function confirmServerTime(
  client: KubeClient,
  leases: readonly ObservedLease[],
  call?: Call,
): Promise<void> {
  const now = client.now();
  const states = leases.map((seen) => statusOf(seen, now).state);
  if (states.includes('Expired')) await askTime(client, call);
  else if (states.includes('Live')) await settleClocks(client, call);
}
