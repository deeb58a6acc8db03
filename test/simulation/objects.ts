// What workloads and checkers read from a stored object. The keys are those of docs/stored-data.md.

export const REAP = 'kubectl-lease.io/reap';

export const labelOf = (object, key: string): string | undefined =>
  object?.metadata.labels?.[`kubectl-lease.io/${key}`];
export const annotationOf = (object, key: string): string | undefined =>
  object?.metadata.annotations?.[`kubectl-lease.io/${key}`];
export const ownerOf = (object): string | undefined => object?.metadata.ownerReferences?.[0].uid;
export const holderOf = (lease): string => lease?.spec.holderIdentity ?? '';
export const ttlMsOf = (lease) => lease.spec.leaseDurationSeconds * 1000;
export const ownsObjects = (lease) => labelOf(lease, 'owns-objects') === 'true';
export const consents = (label: string | undefined) => label === 'true' || label === 'evict';

export const NAMESPACE_LEASE = 'kubectl-lease-namespace';
export const isTerminating = (object) => Boolean(object?.metadata.deletionTimestamp);
/** A copy of an armed Namespace has the label too, but with the UID of the original. */
export const isArmed = (namespace) =>
  labelOf(namespace, 'armed') === namespace.metadata.uid &&
  !['false', 'never'].includes(labelOf(namespace, 'reap')!);
export const isProtected = (namespace) =>
  /^(default$|kube-|kubectl-lease$)/.test(namespace.metadata.name) ||
  labelOf(namespace, 'reap') === 'never';
/** Whether this change deletes the object, or begins to. */
export const deletes = ({ before, after }: { before?; after? }) =>
  Boolean(before) && !isTerminating(before) && (!after || isTerminating(after));
