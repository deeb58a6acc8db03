import { execFile } from 'node:child_process';
import { randomInt, randomUUID } from 'node:crypto';
import { existsSync, realpathSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { Balancer } from './balancer.js';
import { Cluster } from './cluster.js';
import { Daemon } from './daemon.js';
import { isolatedEnvironment } from './environment.js';
import { apiServerFlags, layOut } from './layout.js';
import { scratchDirectory, type Scratch } from './lifeline.js';
import { freePort, LOOPBACK } from './ports.js';
import { findTools, type Tools } from './tools.js';

const CONTROLLERS =
  'garbagecollector,serviceaccount,namespace,clusterrole-aggregation,deployment,replicaset,statefulset,job,disruption,pvc-protection';
const FIRST_NAMESPACES = ['default', 'kube-node-lease', 'kube-public', 'kube-system'];

const run = (program: string, args: readonly string[]): Promise<unknown> =>
  promisify(execFile)(program, args, { env: isolatedEnvironment() });

export interface PlaneOptions {
  readonly tools?: Tools;
  /** Let etcd sync each write to disk, as it does in production. Benchmarks need this. */
  readonly durable?: boolean;
  readonly apiServerFlags?: readonly string[];
  /** With more than one, the plane's address is that of a balancer in front of them. */
  readonly apiServers?: number;
}

/** A real etcd, API server and controller manager on loopback. With no node, pods stay Pending. */
export class ControlPlane extends Cluster {
  readonly #daemons: Daemon[] = [];
  /** Inside 127.0.0.0/8, so that the API server's calls to a Service never leave the machine. */
  readonly #serviceRange = `127.${randomInt(1, 255)}.${randomInt(256)}.0/24`;
  #etcd: Daemon | undefined;
  #controllers: Daemon | undefined;
  #balancer: Balancer | undefined;
  /** The programs that it began with. */
  #originals: readonly Daemon[] = [];
  readonly #apiServers: { readonly url: string; daemon?: Daemon }[] = [];

  private constructor(
    private readonly scratch: Scratch,
    private readonly options: PlaneOptions,
  ) {
    super(scratch.path);
  }

  static async start(options: PlaneOptions = {}): Promise<ControlPlane> {
    const tools = options.tools ?? (await findTools());
    const scratch = scratchDirectory('plane');
    await layOut(scratch.path, tools, {
      server: `https://${LOOPBACK}:${await freePort()}`,
      etcdUrl: `http://${LOOPBACK}:${await freePort()}`,
    });
    const plane = new ControlPlane(scratch, options);
    try {
      await plane.#placeApiServers(options.apiServers ?? 1);
      await plane.#startPrograms(`http://${LOOPBACK}:${await freePort()}`);
      plane.#originals = [...plane.#daemons];
      return plane;
    } catch (error) {
      await plane.stop();
      throw error;
    }
  }

  /** Starts a program that stops with the plane. A bare name is one of the plane's tools. */
  spawn(name: string, args: readonly string[], program?: string, env?: NodeJS.ProcessEnv): Daemon {
    const path = program ?? join(this.tools, name);
    // Collecting less garbage saves the tests CPU. A plane that is measured keeps Go's default.
    const tuning = this.options.durable ? {} : { GOGC: '300' };
    const daemon = new Daemon(path, args, this.file(`${name}.log`), {
      ...(env ?? isolatedEnvironment()),
      ...tuning,
    });
    this.#daemons.push(daemon);
    return daemon;
  }

  get balancer(): Balancer {
    if (!this.#balancer) throw new Error('a plane with one API server has no balancer');
    return this.#balancer;
  }

  /**
   * Starts it, or starts it again on the same port and data. Here and below, `index` chooses one
   * API server, and the default is all of them.
   */
  async startApiServer(index?: number): Promise<void> {
    const starts = this.#chosen(index).map(async (server) => {
      if (server.daemon?.running) return;
      const flags = [
        ...apiServerFlags(this, server.url),
        `--service-cluster-ip-range=${this.#serviceRange}`,
        // Endpoints may not hold a loopback address.
        '--endpoint-reconciler-type=none',
        ...(this.options.apiServerFlags ?? []),
      ];
      const name = `kube-apiserver${this.#apiServers.indexOf(server) || ''}`;
      server.daemon = this.spawn(name, flags, join(this.tools, 'kube-apiserver'));
      const client = this.connect(server.url);
      await server.daemon
        .until('the API server to be ready', () =>
          client.send({ method: 'GET', path: '/readyz', once: true, timeoutMs: 5000 }),
        )
        .finally(() => client.transport.close());
    });
    await Promise.all(starts);
  }

  async killApiServer(index?: number): Promise<void> {
    await Promise.all(this.#chosen(index).map(async ({ daemon }) => daemon?.kill()));
  }

  async restartApiServer(index?: number): Promise<void> {
    await this.killApiServer(index);
    await this.startApiServer(index);
  }

  /** Stops each gracefully and starts it again, one after the other, as an upgrade does. */
  async rollApiServers(): Promise<void> {
    for (const { daemon } of this.#apiServers) {
      await daemon?.stop();
      await this.startApiServer();
    }
  }

  /** The kernel still accepts its connections, and nothing answers on them. */
  freezeApiServer(index?: number): void {
    for (const { daemon } of this.#chosen(index)) daemon?.signal('SIGSTOP');
  }

  thawApiServer(index?: number): void {
    for (const { daemon } of this.#chosen(index)) daemon?.signal('SIGCONT');
  }

  /** Returns the path of the snapshot. */
  async snapshotEtcd(): Promise<string> {
    const path = this.file(`snapshot-${randomUUID()}`);
    await run(join(this.tools, 'etcdctl'), [
      `--endpoints=${this.etcdUrl}`,
      'snapshot',
      'save',
      path,
    ]);
    return path;
  }

  /** Stops Kubernetes and etcd, and starts them again at the snapshot's revision. */
  async restoreEtcd(snapshot: string): Promise<void> {
    await Promise.all([this.killApiServer(), this.#controllers?.kill(), this.#etcd?.kill()]);
    rmSync(this.file('etcd'), { recursive: true });
    // The command moved to etcdutl in etcd 3.5, and left etcdctl in 3.6.
    const etcdctl = realpathSync(join(this.tools, 'etcdctl'));
    const etcdutl = join(dirname(etcdctl), 'etcdutl');
    const peerUrl = `http://${LOOPBACK}:${await freePort()}`;
    const args = ['snapshot', 'restore', snapshot, ...this.#memberFlags(peerUrl)];
    await run(existsSync(etcdutl) ? etcdutl : etcdctl, args);
    await this.#startPrograms(peerUrl);
  }

  freezeEtcd(): void {
    this.#etcd?.signal('SIGSTOP');
  }

  thawEtcd(): void {
    this.#etcd?.signal('SIGCONT');
  }

  /** Whether etcd and Kubernetes have run since the start, with no restart. */
  get isUndisturbed(): boolean {
    return this.#originals.every(({ running }) => running);
  }

  /** Ends the programs that were started later, such as servers. */
  async killGuests(): Promise<void> {
    const guests = this.#daemons.splice(this.#originals.length);
    await Promise.all(guests.map((daemon) => daemon.kill()));
  }

  /** Ends every program and removes every file. */
  async stop(): Promise<void> {
    this.client.transport.close();
    this.#balancer?.close();
    await Promise.all(this.#daemons.map((daemon) => daemon.kill()));
    this.scratch.remove();
  }

  #chosen(index: number | undefined): { readonly url: string; daemon?: Daemon }[] {
    return this.#apiServers.filter((_, at) => at === (index ?? at));
  }

  async #placeApiServers(count: number): Promise<void> {
    if (count === 1) return void this.#apiServers.push({ url: this.server });
    const ports = await Promise.all(Array.from({ length: count }, freePort));
    this.#apiServers.push(...ports.map((port) => ({ url: `https://${LOOPBACK}:${port}` })));
    this.#balancer = new Balancer(ports);
    await this.#balancer.listen(Number(new URL(this.server).port));
  }

  async #startPrograms(peerUrl: string): Promise<void> {
    await this.#startEtcd(peerUrl);
    // The first fills an empty etcd by itself.
    await this.startApiServer(0);
    await Promise.all([this.startApiServer(), this.#startControllers()]);
  }

  #memberFlags(peerUrl: string): string[] {
    return [
      `--data-dir=${this.file('etcd')}`,
      `--initial-advertise-peer-urls=${peerUrl}`,
      `--initial-cluster=default=${peerUrl}`,
    ];
  }

  async #startEtcd(peerUrl: string): Promise<void> {
    this.#etcd = this.spawn('etcd', [
      ...this.#memberFlags(peerUrl),
      `--listen-client-urls=${this.etcdUrl}`,
      `--advertise-client-urls=${this.etcdUrl}`,
      `--listen-peer-urls=${peerUrl}`,
      ...(this.options.durable ? [] : ['--unsafe-no-fsync']),
    ]);
    await this.#etcd.until('etcd to be healthy', async () => {
      const reply = await fetch(`${this.etcdUrl}/health`, { signal: AbortSignal.timeout(5000) });
      return (await reply.text()).includes('"true"');
    });
  }

  async #startControllers(): Promise<void> {
    this.#controllers = this.spawn('kube-controller-manager', [
      `--kubeconfig=${this.kubeconfig}`,
      `--controllers=${CONTROLLERS}`,
      '--secure-port=0',
      '--leader-elect=false',
      '--kube-api-qps=200',
      '--kube-api-burst=400',
    ]);
    const get = (path: string): Promise<string> => this.client.send({ method: 'GET', path });
    await this.#controllers.until('the default service accounts and the roles', async () => {
      for (const namespace of FIRST_NAMESPACES)
        await get(`/api/v1/namespaces/${namespace}/serviceaccounts/default`);
      const admin = await get('/apis/rbac.authorization.k8s.io/v1/clusterroles/admin');
      // It is aggregated last: Leases come through edit, and reading pods through view and edit.
      return admin.includes('"leases"') && admin.includes('"pods/log"');
    });
  }
}
