import type { Values } from '../../../shared/flags/flag.js';
import { findObject } from '../../../shared/kube/discovery.js';
import { hasStatus } from '../../../shared/kube/errors.js';
import type { KubeObject } from '../../../shared/kube/objects.js';
import { localIdentity } from '../../../shared/lock/identity.js';
import { InputError } from '../../../shared/text/input-error.js';
import { checkText } from '../../../shared/text/names.js';
import { openCluster, type Cluster } from '../../cli/cluster.js';
import type { Invocation } from '../../cli/command.js';
import type { HOLDER_FLAGS } from '../../cli/common-flags.js';
import type { Reference } from '../../cli/target.js';

export interface Holder {
  readonly name: string;
  /** The caller chose the name. Two scripts on one host share the default one by accident. */
  readonly explicit: boolean;
}

/** A lock in another cluster is often taken for an object in the caller's usual one. */
async function findHolder(
  invocation: Invocation,
  { client, namespace }: Cluster,
  { kind, name }: Reference,
): Promise<Required<KubeObject>> {
  try {
    return await findObject(client, namespace, kind, name);
  } catch (error) {
    const { context, token } = invocation.flags;
    if (!hasStatus(error, 404) || !context || token) throw error;
    try {
      const home = openCluster({
        ...invocation,
        flags: { ...invocation.flags, context: undefined },
      });
      return await findObject(home.client, home.namespace, kind, name);
    } catch {
      throw error;
    }
  }
}

export async function resolveHolder(
  invocation: Invocation<Values<typeof HOLDER_FLAGS>>,
  cluster: Cluster,
): Promise<Holder> {
  const { holder, 'holder-from': reference } = invocation.flags;
  if (holder && reference) throw new InputError('give --holder or --holder-from, not both');
  if (reference) {
    const { kind, metadata } = await findHolder(invocation, cluster, reference);
    // Nephio names its holders in this way.
    const name = `${kind}.${metadata.namespace ?? ''}.${metadata.name}`.toLowerCase();
    return { name, explicit: true };
  }
  const name = holder ?? invocation.env.KUBECTL_LEASE_HOLDER;
  if (name) return { name: checkText('holder', name), explicit: true };
  return { name: localIdentity(), explicit: false };
}
