import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { resolveConnection } from '../../shared/kube/config/context.js';
import { Transport } from '../../shared/kube/http/transport.js';
import { Client } from '../../shared/store/client.js';
import type { KeyPair, Subject } from './authority.js';
import { isolatedEnvironment } from './environment.js';

/** admin may do anything. The others may do nothing until a role is bound to them. */
export const USERS = ['admin', 'alice', 'bob'] as const;
export type User = (typeof USERS)[number];

export interface Address {
  readonly server: string;
  readonly etcdUrl: string;
  readonly tokens: Readonly<Record<User, string>>;
}

export interface KubeconfigOptions {
  /** The current context. Each user has a context of the same name. */
  readonly user?: User | undefined;
  /** Replaces the token of `user`. */
  readonly token?: string | undefined;
  readonly namespace?: string | undefined;
  readonly server?: string | undefined;
  readonly path?: string;
}

/** Access to a running control plane, from any process that knows its directory. */
export class Cluster {
  readonly server: string;
  readonly etcdUrl: string;
  readonly tokens: Address['tokens'];
  /** Has a context for each user. admin is the current one. */
  readonly kubeconfig: string;
  /** Signs the API server's certificate, and the client certificates that it accepts. */
  readonly caFile: string;
  /** A directory with the Kubernetes programs, etcd and the built plugin. */
  readonly tools: string;
  #client: Client | undefined;

  constructor(readonly directory: string) {
    const address = JSON.parse(this.read('address.json')) as Address;
    this.server = address.server;
    this.etcdUrl = address.etcdUrl;
    this.tokens = address.tokens;
    this.kubeconfig = this.file('kubeconfig');
    this.caFile = this.file('ca.crt');
    this.tools = this.file('bin');
  }

  file(name: string): string {
    return join(this.directory, name);
  }

  read(name: string): string {
    return readFileSync(this.file(name), 'utf8');
  }

  /** Acts as admin. */
  get client(): Client {
    return (this.#client ??= this.connect());
  }

  /** A new client that acts as admin. The caller closes its transport. */
  connect(server = this.server): Client {
    const kubeconfig = server === this.server ? this.kubeconfig : this.writeKubeconfig({ server });
    return new Client(new Transport(resolveConnection({ kubeconfig }, {})));
  }

  /** An environment in which `kubectl` and `kubectl lease` reach this cluster and no other. */
  environment(kubeconfig = this.kubeconfig): NodeJS.ProcessEnv {
    return {
      ...isolatedEnvironment(),
      PATH: [this.tools, process.env.PATH].join(delimiter),
      KUBECONFIG: kubeconfig,
      KUBECACHEDIR: this.file('kubectl-cache'),
      KUBERC: 'off',
      HELM_CACHE_HOME: this.file('helm'),
      HELM_CONFIG_HOME: this.file('helm'),
      HELM_DATA_HOME: this.file('helm'),
    };
  }

  /** Runs kubectl as admin and returns its output. Throws if it fails. */
  kubectl(args: readonly string[], input = ''): Promise<string> {
    const options = { env: this.environment(), maxBuffer: Infinity };
    return new Promise((resolve, reject) => {
      const child = execFile(join(this.tools, 'kubectl'), args, options, (error, stdout) =>
        error ? reject(new Error(error.message.trim(), { cause: error })) : resolve(stdout),
      );
      child.stdin?.on('error', () => undefined).end(input);
    });
  }

  /** Returns the path of the new file, which is in JSON. */
  writeKubeconfig(options: KubeconfigOptions = {}): string {
    const { user = 'admin', token, namespace, server = this.server } = options;
    const path = options.path ?? this.file(`kubeconfig-${randomUUID()}`);
    const tokens = { ...this.tokens, ...(token && { [user]: token }) };
    const config = {
      apiVersion: 'v1',
      kind: 'Config',
      'current-context': user,
      clusters: [{ name: 'local', cluster: { server, 'certificate-authority': this.caFile } }],
      users: USERS.map((name) => ({ name, user: { token: tokens[name] } })),
      contexts: USERS.map((name) => ({
        name,
        context: { cluster: 'local', user: name, namespace },
      })),
    };
    writeFileSync(path, JSON.stringify(config, undefined, 2), { mode: 0o600 });
    return path;
  }

  async serviceAccountToken(namespace: string, name: string): Promise<string> {
    const reply = await this.client.json<{ status: { token: string } }>({
      method: 'POST',
      path: `/api/v1/namespaces/${namespace}/serviceaccounts/${name}/token`,
      body: { spec: { expirationSeconds: 30 * 24 * 3600 } },
    });
    return reply.status.token;
  }

  async serviceAccountKubeconfig(namespace: string, name: string): Promise<string> {
    const token = await this.serviceAccountToken(namespace, name);
    return this.writeKubeconfig({ token, namespace });
  }

  /** A certificate from the cluster's authority: `{ name: 'alice' }` logs in as alice. */
  async issueCertificate(subject: Subject): Promise<KeyPair> {
    const { issue } = await import('./authority.js');
    return issue({ cert: this.read('ca.crt'), key: this.read('ca.key') }, subject);
  }

  /** Asks the API server's authorizer, which learns of a new binding a moment after it is made. */
  async allows(user: string, resourceAttributes: object): Promise<boolean> {
    const review = await this.client.json<{ status: { allowed: boolean } }>({
      method: 'POST',
      path: '/apis/authorization.k8s.io/v1/subjectaccessreviews',
      body: { spec: { user, resourceAttributes } },
    });
    return review.status.allowed;
  }
}
