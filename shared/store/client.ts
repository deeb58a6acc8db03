import { KubeClient } from '../kube/client.js';
import type { Call } from '../kube/http/transport.js';
import { Informer, type InformerOptions } from '../kube/informer.js';
import { withMetadata } from '../kube/objects.js';
import { Resource } from '../kube/resource.js';
import type { Lease } from '../lease/lease.js';
import { observed, type ObservedLease } from '../lease/state.js';
import { managedFieldsFor } from '../lease/writers.js';
import { FIELD_MANAGER } from '../product.js';

const LEASE = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', plural: 'leases' };

export class Leases extends Resource<Lease> {
  constructor(
    override readonly client: KubeClient,
    namespace: string | undefined,
  ) {
    super(client, LEASE, namespace);
  }

  /** The reply also tells the API server's own time. */
  override async save(lease: Lease, call?: Call): Promise<Lease> {
    const managedFields = managedFieldsFor(lease);
    const sentMs = this.client.clock.monotonicMs();
    const saved = await super.save(withMetadata(lease, { managedFields }), call);
    const ours = saved.metadata.managedFields?.find(({ manager }) => manager === FIELD_MANAGER);
    this.client.transport.serverClock.observe(ours?.time, sentMs);
    return saved;
  }

  /** An informer that also remembers for how long each Lease has not changed. */
  informer(options: LeaseInformerOptions): LeaseInformer {
    const transform = (lease: Lease, previous: ObservedLease | undefined): ObservedLease =>
      observed(lease, previous, this.client.clock.monotonicMs());
    return new Informer(this, { ...options, transform });
  }
}

export type LeaseInformerOptions = Omit<InformerOptions<Lease, ObservedLease>, 'transform'>;
export type LeaseInformer = Informer<Lease, ObservedLease>;

export class Client extends KubeClient {
  leases(namespace: string | undefined): Leases {
    return new Leases(this, namespace);
  }
}
