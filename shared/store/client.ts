import { KubeClient } from '../kube/client.js';
import type { Call } from '../kube/http/transport.js';
import { Informer, type InformerOptions } from '../kube/informer.js';
import { withMetadata } from '../kube/objects.js';
import { Resource } from '../kube/resource.js';
import { REASON_ANNOTATION } from '../lease/labels.js';
import type { Lease } from '../lease/lease.js';
import { observed, type ObservedLease } from '../lease/state.js';
import { PRODUCT } from '../product.js';

const LEASE = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', plural: 'leases' };

/**
 * The API server records no write time for a Lease that has no managedFields, such as one that was
 * created empty. Any entry gets it started, and this one claims nothing that matters.
 */
const FIRST_ENTRY = {
  manager: PRODUCT,
  operation: 'Update',
  apiVersion: LEASE.apiVersion,
  fieldsType: 'FieldsV1',
  fieldsV1: { 'f:metadata': { 'f:annotations': { [`f:${REASON_ANNOTATION}`]: {} } } } as object,
};

export class Leases extends Resource<Lease> {
  constructor(
    override readonly client: KubeClient,
    namespace: string | undefined,
  ) {
    super(client, LEASE, namespace);
  }

  /** The reply also tells the API server's own time. */
  override async save(lease: Lease, call?: Call): Promise<Lease> {
    const { uid, managedFields: entries } = lease.metadata;
    // Sending managedFields back could store an old write time. The server keeps them when omitted.
    const managedFields = uid && !entries?.length ? [FIRST_ENTRY] : undefined;
    const sentMs = this.client.clock.monotonicMs();
    const saved = await super.save(withMetadata(lease, { managedFields }), call);
    const ours = saved.metadata.managedFields?.find(({ manager }) => manager === PRODUCT);
    this.client.transport.serverClock.observe(ours?.time, sentMs);
    return saved;
  }

  /** An informer that also remembers for how long each Lease has not changed. */
  informer(options: Omit<InformerOptions<Lease, ObservedLease>, 'transform'>): LeaseInformer {
    const transform = (lease: Lease, previous: ObservedLease | undefined): ObservedLease =>
      observed(lease, previous, this.client.clock.monotonicMs());
    return new Informer(this, { ...options, transform });
  }
}

export type LeaseInformer = Informer<Lease, ObservedLease>;

export class Client extends KubeClient {
  leases(namespace: string | undefined): Leases {
    return new Leases(this, namespace);
  }
}
