// A run in which pods live by their heartbeats, and people replace them, keep them and relabel them.

import { REAP, ReapChecker } from './reap-checker.js';
import { deploy, MISSING_LEASE_GRACE_MS } from './server.js';
import type { World } from './world.js';

const FAULTY_MS = 180_000;
const NAMESPACES = ['ns', 'other'];
/** A freeze or a silent watch, an election, the reaper's longest back-off, and the longest silence. */
const RECOVERY_MS = 35_000 + 20_000 + 30_000 + 2 * MISSING_LEASE_GRACE_MS;

/** A name, under which one pod follows another. */
class Tenant {
  readonly ttlSeconds: number;

  constructor(
    private readonly world: World,
    private readonly checker: ReapChecker,
    readonly name: string,
    readonly namespace: string,
  ) {
    this.ttlSeconds = world.pick([3, 6, 6, 15]);
  }

  get pod() {
    return this.world.server.get('pods', this.name, this.namespace);
  }

  get clients() {
    return (this.checker.heartbeats.get(this.pod?.metadata.uid) ?? []).filter(
      ({ isAlive }) => isAlive,
    );
  }

  get isDoomed() {
    const { world, pod, name, namespace } = this;
    if (!pod || this.clients.length > 0) return false;
    const hasLease = world.server.get('leases', name, namespace);
    const home = hasLease && world.server.get('namespaces', namespace, '');
    return ['true', 'evict'].includes(
      pod.metadata.labels?.[REAP] ?? home?.metadata?.labels?.[REAP],
    );
  }

  replace() {
    const { world, name } = this;
    const path = `/api/v1/namespaces/${this.namespace}/pods`;
    if (this.pod) world.kubectl('DELETE', `${path}/${name}`);
    const labels = { [REAP]: world.pick([undefined, undefined, 'true', 'evict']) };
    world.kubectl('POST', path, { metadata: { name, labels } });
    if (world.chance(0.9)) this.beat();
  }

  beat() {
    const { world, name, checker } = this;
    const verb = world.chance(0.9) ? 'heartbeat' : 'create';
    const flags = `--ttl ${this.ttlSeconds}s${world.chance(0.3) ? ' --no-reap' : ''}`;
    const process = this.#type(`${verb} pod/${name} ${flags}`);
    // It begins to beat once its first write is answered. That write says for which pod.
    let uid: string | undefined;
    process.onWrite = ({ after }) => (uid = after?.metadata.ownerReferences?.[0].uid);
    process.link.onReply = ({ method }, _, isSuccess) => {
      if (!uid || method === 'GET' || !isSuccess || verb === 'create') return;
      process.onWrite = process.link.onReply = undefined;
      process.troubledUntilMs = world.nowMs;
      checker.heartbeats.set(uid, [...(checker.heartbeats.get(uid) ?? []), process]);
    };
  }

  keep() {
    let uid = this.pod?.metadata.uid;
    const onExit = (exitCode: number) => {
      if (exitCode !== 0) return;
      this.world.count('pods kept');
      // It says "kept" of the pod that had the name when it looked.
      if (uid === this.pod?.metadata.uid) this.checker.kept.add(uid);
    };
    this.#type(`keep pod/${this.name}`, onExit).onWrite = ({ plural, after }) => {
      if (plural === 'pods') uid = after.metadata.uid;
    };
  }

  relabel() {
    const labels = { [REAP]: this.world.pick([null, 'false', 'maybe']) };
    const path = `/api/v1/namespaces/${this.namespace}/pods/${this.name}`;
    if (this.pod && !this.checker.kept.has(this.pod.metadata.uid))
      this.world.kubectl('PATCH', path, { metadata: { labels } });
  }

  deleteLease() {
    this.#type(`delete ${this.name} --force`);
  }

  #type(words: string, onExit?) {
    return this.world.type(this.name, words, { namespace: this.namespace, onExit });
  }
}

export async function keepPodsAlive(world: World) {
  const checker = new ReapChecker(world);
  world.kubectl('POST', '/api/v1/namespaces', { metadata: { name: 'other' } });
  const relabelNamespace = () => {
    const labels = { [REAP]: world.pick([null, 'true', 'true', 'evict', 'false']) };
    world.kubectl('PATCH', `/api/v1/namespaces/${world.pick(NAMESPACES)}`, {
      metadata: { labels },
    });
  };
  relabelNamespace();
  deploy(world, world.pick([1, 1, 2]), (server) => checker.follow(server));
  const tenants = Array.from(
    { length: world.pick([3, 4, 8]) },
    (_, index) => new Tenant(world, checker, `pod-${index}`, world.pick(NAMESPACES)),
  );
  const anyone = () => world.pick(tenants);
  world.repeat(4000 / tenants.length, () => {
    const tenant = anyone();
    const isSpared = tenant.clients.length === 0 && !tenant.isDoomed;
    if (!tenant.pod || (isSpared && world.chance(0.3))) tenant.replace();
    else if (world.chance(0.15)) tenant.clients.forEach((client) => client.terminate());
    else if (tenant.clients.length === 0 && world.chance(0.2)) tenant.beat();
  });
  const meddlers = [
    () => anyone().replace(),
    () => anyone().keep(),
    () => anyone().relabel(),
    () => anyone().deleteLease(),
    relabelNamespace,
  ];
  for (const meddle of meddlers)
    if (world.chance(0.6)) world.repeat(world.spread(2000, 20_000), meddle);
  world.faults.start();
  await world.advance(FAULTY_MS);
  world.faults.stop();

  // A command that was under way may yet end, or arm a deletion.
  await world.advance(world.chance(0.2) ? 60_000 : 0);
  const doomed = tenants.filter(({ isDoomed }) => isDoomed);
  for (
    let waitedMs = 0;
    doomed.some(({ isDoomed }) => isDoomed) && !world.violation;
    waitedMs += 5000
  ) {
    const { name } = doomed.find(({ isDoomed }) => isDoomed)!;
    if (waitedMs > RECOVERY_MS)
      world.fail('what is dead is reaped', name, `${name} is still there`);
    await world.advance(5000);
  }
}
