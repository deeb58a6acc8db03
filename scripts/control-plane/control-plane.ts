import { randomInt } from 'node:crypto';
import { join } from 'node:path';
import { Cluster } from './cluster.js';
import { Daemon } from './daemon.js';
import { apiServerFlags, layOut } from './layout.js';
import { scratchDirectory, type Scratch } from './lifeline.js';
import { freePort, LOOPBACK } from './ports.js';
import { findTools, type Tools } from './tools.js';

const CONTROLLERS =
  'garbagecollector,serviceaccount,namespace,clusterrole-aggregation,deployment,replicaset,statefulset,job,disruption';

export interface PlaneOptions {
  readonly tools?: Tools;
  /** Let etcd sync each write to disk, as it does in production. Benchmarks need this. */
  readonly durable?: boolean;
  readonly apiServerFlags?: readonly string[];
}

/** A real etcd, API server and controller manager on loopback. With no node, pods stay Pending. */
export class ControlPlane extends Cluster {
  readonly #daemons: Daemon[] = [];
  /** Inside 127.0.0.0/8, so that the API server's calls to a Service never leave the machine. */
  readonly #serviceRange = `127.${randomInt(1, 255)}.${randomInt(256)}.0/24`;
  #etcd: Daemon | undefined;
  #apiServer: Daemon | undefined;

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
      await plane.#startEtcd();
      await plane.startApiServer();
      await plane.#startControllers();
      return plane;
    } catch (error) {
      await plane.stop();
      throw error;
    }
  }

  /** Starts a program that stops with the plane. A bare name is one of the plane's tools. */
  spawn(name: string, args: readonly string[], program?: string, env?: NodeJS.ProcessEnv): Daemon {
    const path = program ?? join(this.tools, name);
    const daemon = new Daemon(path, args, this.file(`${name}.log`), env);
    this.#daemons.push(daemon);
    return daemon;
  }

  /** Starts it, or starts it again on the same port and data. */
  async startApiServer(): Promise<void> {
    if (this.#apiServer?.running) return;
    this.#apiServer = this.spawn('kube-apiserver', [
      ...apiServerFlags(this),
      `--service-cluster-ip-range=${this.#serviceRange}`,
      // Endpoints may not hold a loopback address.
      '--endpoint-reconciler-type=none',
      ...(this.options.apiServerFlags ?? []),
    ]);
    await this.#apiServer.until('the API server to be ready', () =>
      this.client.send({ method: 'GET', path: '/readyz', once: true, timeoutMs: 5000 }),
    );
  }

  async killApiServer(): Promise<void> {
    await this.#apiServer?.kill();
  }

  async restartApiServer(): Promise<void> {
    await this.killApiServer();
    await this.startApiServer();
  }

  freezeEtcd(): void {
    this.#etcd?.signal('SIGSTOP');
  }

  thawEtcd(): void {
    this.#etcd?.signal('SIGCONT');
  }

  /** Ends every program and removes every file. */
  async stop(): Promise<void> {
    this.client.transport.close();
    await Promise.all(this.#daemons.map((daemon) => daemon.kill()));
    this.scratch.remove();
  }

  async #startEtcd(): Promise<void> {
    const peerUrl = `http://${LOOPBACK}:${await freePort()}`;
    this.#etcd = this.spawn('etcd', [
      `--data-dir=${this.file('etcd')}`,
      `--listen-client-urls=${this.etcdUrl}`,
      `--advertise-client-urls=${this.etcdUrl}`,
      `--listen-peer-urls=${peerUrl}`,
      `--initial-advertise-peer-urls=${peerUrl}`,
      `--initial-cluster=default=${peerUrl}`,
      ...(this.options.durable ? [] : ['--unsafe-no-fsync']),
    ]);
    await this.#etcd.until('etcd to be healthy', async () => {
      const reply = await fetch(`${this.etcdUrl}/health`, { signal: AbortSignal.timeout(5000) });
      return (await reply.text()).includes('"true"');
    });
  }

  async #startControllers(): Promise<void> {
    const manager = this.spawn('kube-controller-manager', [
      `--kubeconfig=${this.kubeconfig}`,
      `--controllers=${CONTROLLERS}`,
      '--secure-port=0',
      '--leader-elect=false',
      '--kube-api-qps=200',
      '--kube-api-burst=400',
    ]);
    const get = (path: string): Promise<string> => this.client.send({ method: 'GET', path });
    await manager.until('the default service account and the edit role', async () => {
      await get('/api/v1/namespaces/default/serviceaccounts/default');
      const edit = await get('/apis/rbac.authorization.k8s.io/v1/clusterroles/edit');
      // The role is aggregated in steps: Leases come directly, and reading pods through view.
      return edit.includes('"leases"') && edit.includes('"pods/log"');
    });
  }
}
