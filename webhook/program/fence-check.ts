// The fence that kustomize installs asks the authorizer only about accounts with the product's name in
// theirs. To ask about all would make every operator's election wait for a cluster's remote authorizer.
// So a server that is meant to be fenced, and has been renamed out of that, must not run.

import type { Call } from '../../shared/kube/http/transport.js';
import { retry } from '../../shared/kube/retry.js';
import { isAllowed, whoAmI } from '../../shared/kube/reviews.js';
import { KEY_PREFIX, PRODUCT } from '../../shared/product.js';
import { isFenced } from '../../shared/store/fence.js';
import { accountIn } from '../../shared/store/servers.js';
import { InputError } from '../../shared/text/input-error.js';
import type { Runtime } from '../runtime.js';

/** The server's account, if the fence is meant for it and misses it. */
async function missedAccount(
  { client, options }: Runtime,
  call: Call,
): Promise<string | undefined> {
  const user = await whoAmI(client, call);
  if (!accountIn({ user }) || user?.includes(PRODUCT)) return undefined;
  const has = (verb: string): Promise<boolean> =>
    isAllowed(
      client,
      { verb, group: KEY_PREFIX.slice(0, -1), resource: 'server' },
      undefined,
      call,
    );
  if (!(await has('fenced')) || (await has('unfenced'))) return undefined;
  // An overlay may have put the exact name into the policy.
  return (await isFenced(client, options.namespace, call)) ? undefined : user;
}

/** Rejects if the server must stop. It asks until it has an answer, or `signal` aborts. */
export async function checkFenceApplies(runtime: Runtime, signal: AbortSignal): Promise<void> {
  const user = await retry(runtime.client.clock, (call) => missedAccount(runtime, call), {
    signal,
    isFinal: () => false,
  }).catch((error: unknown) => {
    if (!signal.aborted) throw error;
  });
  if (!user) return;
  throw new InputError(
    `the admission policy does not limit ${user}: put "${PRODUCT}" back into the name of that account, or of its namespace`,
  );
}
