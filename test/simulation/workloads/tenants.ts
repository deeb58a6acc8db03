// What lives by a heartbeat. Each tenant is a name, under which one object follows another.

import { consents, REAP } from '../objects.js';
import type { Process } from '../process.js';
import type { World } from '../world.js';
import { otherProgram, renewLoop } from './renewing.js';

export abstract class Tenant {
  protected abstract readonly plural: string;

  constructor(
    protected readonly world: World,
    readonly name: string,
    readonly namespace: string,
    protected readonly ttlSeconds: number,
    /** It always has consent. */
    protected readonly isPlain: boolean,
  ) {}

  get object() {
    return this.world.server.get(this.plural, this.name, this.namespace);
  }

  /** Its heartbeats that are alive. */
  abstract get clients(): Process[];

  /** Nothing keeps it alive, and it may be reaped. */
  get isDoomed() {
    const home = this.world.server.get('namespaces', this.namespace, '').metadata.labels?.[REAP];
    return (
      Boolean(this.object) && this.clients.length === 0 && home !== 'never' && this.isArmed(home)
    );
  }

  protected abstract isArmed(byNamespace: string | undefined): boolean;
  abstract beat(): void;
  abstract relabel(): void;

  replace(labels = {}) {
    const { world, name } = this;
    if (this.object) world.kubectl('DELETE', `${this.path}/${name}`);
    world.kubectl('POST', this.path, { metadata: { name, labels } });
    if (this.isPlain || world.chance(0.9)) this.beat();
  }

  keep() {
    this.type(`keep ${this.plural.slice(0, -1)}/${this.name}`);
  }

  deleteLease() {
    this.type(`delete ${this.name} --force`);
  }

  protected get lease() {
    return this.world.server.get('leases', this.name, this.namespace);
  }

  protected get path() {
    return `/api/v1/namespaces/${this.namespace}/${this.plural}`;
  }

  protected type(words: string) {
    return this.world.type(this.name, words, { namespace: this.namespace });
  }
}

export class PodTenant extends Tenant {
  protected readonly plural = 'pods';
  /** They were refused the pod and got no stamp, so they beat for whichever pod has the name. */
  readonly #blind: Process[] = [];

  override get isDoomed() {
    return super.isDoomed && !this.#blind.some(({ isAlive }) => isAlive);
  }

  get clients() {
    return this.world.checkers.renewers.of(this.object?.metadata.uid);
  }

  protected isArmed(byNamespace: string | undefined) {
    // A Namespace's consent reaches only a pod that owns its Lease.
    const ownsLease = this.lease?.metadata.ownerReferences?.[0].uid === this.object.metadata.uid;
    return consents(this.object, ownsLease ? byNamespace : undefined);
  }

  override replace() {
    const label = this.isPlain ? 'true' : this.world.pick([undefined, undefined, 'true', 'evict']);
    super.replace({ [REAP]: label });
  }

  beat() {
    const { world } = this;
    const words = `pod/${this.name} --ttl ${this.ttlSeconds}s${world.chance(0.3) ? ' --no-reap' : ''}`;
    if (!this.isPlain && world.chance(0.1)) return void this.type(`create ${words}`);
    const process = this.type(`heartbeat ${words}`);
    process.onRenewing = () => process.renews!.podUid || this.#blind.push(process);
  }

  relabel() {
    const { world, object } = this;
    const labels = { [REAP]: world.pick([null, 'false', 'maybe']) };
    if (object && object.metadata.labels?.[REAP] !== 'false')
      world.kubectl('PATCH', `${this.path}/${this.name}`, { metadata: { labels } });
  }
}

/** A pod whose client renews steadily, but is not a heartbeat of ours. */
export class UnlistedTenant extends PodTenant {
  #client: Process | undefined;

  override get clients() {
    return this.#client?.isAlive ? [this.#client] : [];
  }

  override beat() {
    const { world } = this;
    this.#client?.terminate();
    const start = world.pick([renewLoop, otherProgram]);
    this.#client = start(world, this.name, this.namespace, this.ttlSeconds);
  }
}

/** A Secret that a Lease of the same name adopts. */
export class Dependent extends Tenant {
  protected readonly plural = 'secrets';
  #clients: Process[] = [];

  get clients() {
    return (this.#clients = this.#clients.filter(({ isAlive }) => isAlive));
  }

  protected isArmed() {
    return Boolean(this.object.metadata.ownerReferences);
  }

  beat() {
    if (this.clients.length > 0) return this.relabel();
    const process = this.type(`heartbeat ${this.name} --ttl ${this.ttlSeconds}s`);
    this.#clients.push(process);
    process.onRenewing = () => this.relabel();
  }

  relabel() {
    this.type(`adopt ${this.name} secret/${this.name}`);
  }
}
