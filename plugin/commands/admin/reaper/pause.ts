// `reaper pause` and `reaper resume`, which take and release the Lease that is the pause.

import { ttlSeconds, type Values } from '../../../../shared/flags/flag.js';
import { hasStatus, messageOf } from '../../../../shared/kube/errors.js';
import { whoAmI } from '../../../../shared/kube/reviews.js';
import { newLease } from '../../../../shared/lease/kind.js';
import { PAUSE_ALL_LEASE, PAUSE_LEASE } from '../../../../shared/lease/labels.js';
import type { Lease } from '../../../../shared/lease/lease.js';
import { statusOf, type ObservedLease } from '../../../../shared/lease/state.js';
import { storedTtlSeconds, taken } from '../../../../shared/lease/transitions.js';
import { localIdentity } from '../../../../shared/lock/identity.js';
import {
  pauseFrom,
  type ObservedServer,
  type ReaperStatus,
} from '../../../../shared/reaping/forecast.js';
import { resumed } from '../../../../shared/reaping/pause.js';
import type { Client } from '../../../../shared/store/client.js';
import { Refusal } from '../../../../shared/store/errors.js';
import { saveIntact } from '../../../../shared/store/intact.js';
import { findServers, reaperFor, servesOnlyItself } from '../../../../shared/store/servers.js';
import { withLease } from '../../../../shared/store/update.js';
import { describeHolding } from '../../../../shared/store/wording.js';
import { formatDuration } from '../../../../shared/text/duration.js';
import { InputError } from '../../../../shared/text/input-error.js';
import { openCluster } from '../../../cli/cluster.js';
import { defineCommand, type Invocation } from '../../../cli/command.js';
import { allNamespaces, reason, WRITE_FLAGS } from '../../../cli/common-flags.js';
import { EXIT } from '../../../cli/exit.js';
import { dryRunSuffix, formatOne } from '../../../output/objects.js';
import { describePause } from '../../../reaping/explain.js';
import { describeUnconfirmed, namedServer, SERVER_FLAGS } from '../../../reaping/server-flag.js';

const FLAGS = { 'all-namespaces': allNamespaces, ...SERVER_FLAGS, ...WRITE_FLAGS };
const NEEDS_RIGHTS =
  "-A needs the right to read and write Leases in the server's namespace: name that with --server-namespace, or leave out -A for one namespace";
type Request = Invocation<Values<typeof FLAGS>>;

interface Scope {
  readonly client: Client;
  /** For messages. */
  readonly where: string;
  readonly reaper: Pick<ReaperStatus, 'state' | 'server'>;
  readonly name: string;
  /** The namespaces in which to write the Lease. */
  readonly namespaces: readonly string[];
  /** Where a Lease claims to be a server's, and nothing bears that out. It is written there too. */
  readonly unconfirmed: readonly string[];
}

async function scopeOf(request: Request): Promise<Scope> {
  const { flags, env } = request;
  const { client, namespace } = openCluster(request);
  const named = namedServer(env, flags['server-namespace']);
  const wanted = flags['all-namespaces'] ? undefined : namespace;
  const search = await findServers(client, named, wanted);
  const reaper = reaperFor(search, wanted);
  if (wanted) {
    return {
      client,
      reaper,
      where: `in namespace ${wanted}`,
      name: PAUSE_LEASE,
      namespaces: [wanted],
      unconfirmed: [],
    };
  }
  const isSure = (server: ObservedServer): boolean =>
    server === reaper.server || !servesOnlyItself(server);
  const namespaces = search.servers.filter(isSure).map((server) => server.namespace);
  const unconfirmed = [
    ...search.servers.map((server) => server.namespace),
    ...search.unconfirmed,
  ].filter((name) => !namespaces.includes(name));
  // A Lease in a namespace where no server looks would pause nothing.
  if (namespaces.length + unconfirmed.length === 0) {
    if (!search.isComplete) throw new Refusal(NEEDS_RIGHTS);
    throw new Refusal(`no reaper has run in ${named ? `namespace ${named}` : 'this cluster'}`);
  }
  return {
    client,
    reaper,
    where: 'in every namespace',
    name: PAUSE_ALL_LEASE,
    namespaces,
    unconfirmed,
  };
}

/**
 * `change` returns undefined to leave the Lease as it is. Every write is tried, and a tenant who
 * blocks the one in its own namespace gets only a warning printed.
 */
async function rewrite(
  { streams }: Request,
  { client, name, namespaces, unconfirmed }: Scope,
  change: (lease: Lease, seen: ObservedLease | undefined) => Lease | undefined,
): Promise<Lease[]> {
  const write = (namespace: string): Promise<Lease> => {
    const leases = client.leases(namespace);
    return withLease(leases, name, async (seen) => {
      const current = seen?.lease ?? newLease('pause', namespace, name);
      const next = change(current, seen);
      return next ? saveIntact(leases, next) : current;
    });
  };
  const places = [...namespaces, ...unconfirmed];
  const results = await Promise.allSettled(places.map(write));
  const written = results.flatMap((result) => (result.status === 'fulfilled' ? result.value : []));
  for (const [index, result] of results.entries()) {
    if (result.status === 'fulfilled') continue;
    const cause: unknown = result.reason;
    if (index >= namespaces.length && written.length > 0) {
      streams.warn(`nothing was written in namespace ${places[index]}: ${messageOf(cause)}`);
    } else if (name === PAUSE_ALL_LEASE && hasStatus(cause, 403)) {
      throw new Refusal(`you may not write Leases in namespace ${places[index]}. ${NEEDS_RIGHTS}`);
    } else throw cause;
  }
  if (namespaces.length === 0)
    streams.warn(`this may have no effect, since ${describeUnconfirmed(unconfirmed)}`);
  return written;
}

function print({ flags, streams }: Request, leases: readonly Lease[], text: string): number {
  if (!flags.output) streams.line(text + dryRunSuffix(flags['dry-run']));
  else for (const lease of leases) streams.write(formatOne(flags.output, lease));
  return EXIT.ok;
}

export const pause = defineCommand({
  name: 'reaper pause',
  usage: '--for DURATION',
  summary: 'Stop the reaper for a while',
  details:
    'Once it has succeeded, only a deletion that was already under way can still happen. It stops only the server: "heartbeat --rm", "shell", "delete" and "gc" still delete. The pause is a Lease, so it ends by itself, and then every client has one more ttl in which to renew, up to 5 minutes. It never shortens a pause that is in force. The edit role suffices for one namespace.',
  examples: [
    ['Reap nothing here for two hours', 'kubectl lease reaper pause --for 2h --reason "VPN work"'],
    ['Reap nothing anywhere', 'kubectl lease reaper pause --for 30m -A'],
  ],
  flags: { for: ttlSeconds('How long the pause lasts', 1), reason, ...FLAGS },
  arity: [0, 0],
  async run(request) {
    const { flags, streams } = request;
    const seconds = flags.for;
    if (seconds === undefined) throw new InputError('--for is required, such as --for 2h');
    const scope = await scopeOf(request);
    const { client, where } = scope;
    const holder = (await whoAmI(client).catch(() => undefined)) ?? localIdentity();
    const spec = { holder, reason: flags.reason };
    const leases = await rewrite(request, scope, (lease, seen) => {
      const now = client.now();
      const status = seen && statusOf(seen, now);
      if (!seen || status?.state !== 'Live' || status.remainingMs <= seconds * 1000) {
        // Without the API server's own time, one that looks expired may still be in force.
        const isUnsure = status?.state === 'Expired' && now.serverMs === undefined;
        const length = Math.max(seconds, (isUnsure && storedTtlSeconds(lease)) || 0);
        return taken(resumed(lease, now.wallMs), { ...spec, ttlSeconds: length }, now.wallMs);
      }
      if (!scope.unconfirmed.includes(lease.metadata.namespace ?? ''))
        streams.warn(`a longer pause stays in force: it is ${describeHolding(seen, now)}`);
      return undefined;
    });
    return print(request, leases, `reaping paused ${where} for ${formatDuration(seconds * 1000)}`);
  },
});

export const resume = defineCommand({
  name: 'reaper resume',
  usage: '',
  summary: 'End a pause, and let go of the brake',
  details:
    "Every client has one more ttl in which to renew, up to 5 minutes, and what is still silent then is deleted. With -A it ends the cluster's pause, and leaves each namespace's own.",
  examples: [
    ['Go on reaping here', 'kubectl lease reaper resume'],
    ['The silent clients really are dead, so let their pods go', 'kubectl lease reaper resume -A'],
  ],
  flags: FLAGS,
  arity: [0, 0],
  async run(request) {
    const { flags, streams } = request;
    const scope = await scopeOf(request);
    const { client, reaper, where } = scope;
    const leases = await rewrite(request, scope, (lease) => resumed(lease, client.clock.wallMs()));
    if (reaper.state === 'unknown' || reaper.server?.pause === 'unknown') {
      streams.warn('you cannot see whether the whole cluster is paused, which would still apply');
    } else if (!flags['all-namespaces']) {
      const now = client.now();
      const still = describePause(pauseFrom([reaper.server?.pause], now).untilMs, now);
      if (still) streams.warn(`${still} in the whole cluster, and so here too: -A ends that`);
    }
    return print(request, leases, `reaping resumed ${where}`);
  },
});
