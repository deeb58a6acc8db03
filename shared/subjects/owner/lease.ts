// The Lease's side of adoption: finding it, and making it an owner.

import { kindOf, type DiscoveredType } from '../../kube/discovery.js';
import type { Call } from '../../kube/http/transport.js';
import { isKind } from '../../lease/kind.js';
import type { Lease } from '../../lease/lease.js';
import { statusOf, type ObservedLease } from '../../lease/state.js';
import { renewed } from '../../lease/transitions.js';
import type { Client } from '../../store/client.js';
import { checkAllowed, LeaseError } from '../../store/errors.js';
import { saveIntact } from '../../store/intact.js';
import { withLease } from '../../store/update.js';
import { describeExpiry } from '../../store/wording.js';
import { shortSha256 } from '../../text/digest.js';
import { isName } from '../../text/names.js';
import { owning, withOverruled } from './rules/ownership.js';

/** The Lease of one object, such as `deployment.apps.web`. No two objects share one. */
export function leaseNameFor(type: DiscoveredType, name: string): string {
  const plain = `${kindOf(type)}.${name}`;
  if (isName(plain) && !name.includes('.')) return plain;
  const hash = shortSha256(`${kindOf(type)}/${name}`, 16);
  return `${plain
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .slice(0, 200)}-${hash}`;
}

export interface OwnerName {
  readonly namespace: string;
  readonly name: string;
  /** Only the Lease with this UID will do. */
  readonly uid?: string | undefined;
  /** It is a Namespace's Lease, and the Namespace is to be the owner. */
  readonly isForNamespace?: boolean;
}

function checkLive(client: Client, wanted: OwnerName, seen: ObservedLease | undefined): Lease {
  const { namespace, name, uid } = wanted;
  const lost = (why: string): LeaseError => new LeaseError('LOST', `lease ${name} ${why}`);
  if (!seen) throw lost(`does not exist in namespace ${namespace}`);
  if (uid && uid !== seen.lease.metadata.uid) throw lost('was replaced by another of its name');
  checkAllowed(seen.lease, wanted.isForNamespace ? 'arm' : 'adopt');
  const { state, remainingMs } = statusOf(seen, client.now());
  if (state !== 'Live') throw lost(`${describeExpiry(remainingMs)}: renew it first`);
  return seen.lease;
}

/** Reads a Lease that is live and fit to own objects. */
export function readOwner(client: Client, wanted: OwnerName): Promise<Lease> {
  return withLease(client.leases(wanted.namespace), wanted.name, (seen) =>
    Promise.resolve(checkLive(client, wanted, seen)),
  );
}

/**
 * Labels the Lease before anything depends on it. The write is conditional, so whoever has judged
 * the Lease without its label cannot delete it. It also renews, which leaves a ttl to finish in.
 */
export function makeOwner(
  client: Client,
  wanted: OwnerName,
  {
    titles,
    overruled,
  }: { readonly titles: readonly string[]; readonly overruled: readonly string[] },
  call?: Call,
): Promise<Lease> {
  const leases = client.leases(wanted.namespace);
  const attempt = (seen: ObservedLease | undefined): Promise<Lease> => {
    const lease = renewed(checkLive(client, wanted, seen), client.now().wallMs);
    return saveIntact(
      leases,
      titles.length > 0 ? withOverruled(owning(lease, titles), overruled) : lease,
      call,
    );
  };
  return withLease(leases, wanted.name, attempt, call);
}

export function nameOf(lease: Lease): OwnerName {
  const { namespace = '', name, uid } = lease.metadata;
  return { namespace, name, uid, isForNamespace: isKind(lease, 'namespace') };
}
