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
/** By its label, or by its note if it had a label already. */
export const isKept = (object) =>
  labelOf(object, 'reap') === 'false' ||
  annotationOf(object, 'armed-by') === `${object.metadata.uid} kept`;
/** `inherited` is its Namespace's label, where that counts. */
export const consents = (pod, inherited?: string) =>
  Boolean(pod) &&
  !isKept(pod) &&
  ['true', 'evict', pod.metadata.uid].includes(labelOf(pod, 'reap') ?? inherited);
/** The ttl that it was last armed with. A shorter one on its Lease does not count. */
export const notedMsOf = (object) =>
  Number(annotationOf(object, 'armed-by')?.split(' ')[2] ?? 0) * 1000;

export const NAMESPACE_LEASE = 'kubectl-lease-namespace';
export const isTerminating = (object) => Boolean(object?.metadata.deletionTimestamp);
/** A copy of an armed Namespace has the label too, but with the UID of the original. */
export const isArmed = (namespace) =>
  labelOf(namespace, 'armed') === namespace.metadata.uid &&
  !['false', 'never'].includes(labelOf(namespace, 'reap')!);
export const isHalfArmed = (namespace) =>
  labelOf(namespace, 'armed') === 'pending' && !isKept(namespace);
export const isProtected = (namespace) =>
  /^(default$|kube-|kubectl-lease$)/.test(namespace.metadata.name) ||
  labelOf(namespace, 'reap') === 'never';
/** Whether this change deletes the object, or begins to. */
export const deletes = ({ before, after }: { before?; after? }) =>
  Boolean(before) && !isTerminating(before) && (!after || isTerminating(after));
