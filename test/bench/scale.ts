// Measures the built server as it watches as many pods as Kubernetes allows. The model and the load
// run in this process, and the server in one of its own. Linux only. `-- pods`, `-- large`
// or `-- namespaces` runs one part.

import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Daemon } from '../../scripts/control-plane/daemon.js';
import { scratchDirectory } from '../../scripts/control-plane/lifeline.js';
import { freePort } from '../../scripts/control-plane/ports.js';
import { projectPath } from '../../scripts/control-plane/project.js';
import { until } from '../../scripts/control-plane/until.js';
import { forNamespace } from '../../shared/subjects/namespace/rules/mark.js';
import { withAnnotation } from '../../shared/kube/objects.js';
import { ARMED_LABEL, CLIENTS_ANNOTATION, NAMESPACE_LEASE } from '../../shared/lease/labels.js';
import { blankLease } from '../../shared/lease/lease.js';
import { renewed, taken } from '../../shared/lease/transitions.js';
import { FIELD_MANAGER } from '../../shared/product.js';
import { systemClock } from '../../shared/time/clock.js';
import { microTime } from '../../shared/time/now.js';
import { ModelApiServer } from '../virtual/api-server.js';
import { serveModel } from '../virtual/http.js';
import { runParts } from './parts.js';

const SIZES = [10_000, 150_000];
const RENEWALS_PER_SECOND = 2500;
/** CPU is taken over this many renewals, or one of each Lease if that is more. */
const MIN_RENEWALS = 50_000;
const WARM_UP_MS = 5000;
const PODS_PER_NAMESPACE = 1000;
/** So many clients die at the end, to show that the server still reaps. */
const DEATHS = 3;
const PATIENTLY = { timeoutMs: 300_000, intervalMs: 3000 };
const LIMIT_MIB = 512;
const FLAT = 1.25;
const NAMESPACE_RATE = 1000;
const [LARGE_LEASES, LARGE_BYTES, LARGE_LIMIT_MIB] = [100, 1_400_000, 256];

function populate(model: ModelApiServer, count: number) {
  const write = (method: string, path: string, body) =>
    model.handle({ method, path, body, query: { fieldManager: 'kubectl-lease' } });
  const place = (index: number) => ({
    name: `notebook-${String(index).padStart(21, '0')}`,
    namespace: `team-${Math.floor(index / PODS_PER_NAMESPACE)}`,
  });
  const leases = (namespace: string) =>
    `/apis/coordination.k8s.io/v1/namespaces/${namespace}/leases`;
  const specFor = (leaseDurationSeconds: number) => ({
    leaseDurationSeconds,
    renewTime: microTime(systemClock.wallMs()),
  });
  // A load that slows to a quarter still renews each before half of its ttl.
  const ttlSeconds = Math.max(60, (8 * count) / RENEWALS_PER_SECOND);
  write('POST', '/api/v1/namespaces', { metadata: { name: 'kubectl-lease' } });
  for (let index = 0; index < count; index++) {
    const { name, namespace } = place(index);
    if (index % PODS_PER_NAMESPACE === 0)
      write('POST', '/api/v1/namespaces', { metadata: { name: namespace } });
    const pod = { metadata: { name, labels: { 'kubectl-lease.io/reap': 'true' } } };
    const { uid } = write('POST', `/api/v1/namespaces/${namespace}/pods`, pod).metadata;
    const labels = {
      'kubectl-lease.io/pod-backed': 'true',
      'app.kubernetes.io/managed-by': 'kubectl-lease',
    };
    const ownerReferences = [{ apiVersion: 'v1', kind: 'Pod', name, uid }];
    const metadata = { name, labels, ownerReferences };
    write('POST', leases(namespace), { metadata, spec: specFor(ttlSeconds) });
  }
  return (index: number, seconds = ttlSeconds) => {
    const { name, namespace } = place(index);
    const lease = model.get('leases', name, namespace);
    write('PUT', `${leases(namespace)}/${name}`, { ...lease, spec: specFor(seconds) });
  };
}

async function startServer(url: string, directory: string) {
  const kubeconfig = join(directory, 'kubeconfig');
  const config = {
    clusters: [{ name: 'model', cluster: { server: url } }],
    contexts: [{ name: 'model', context: { cluster: 'model' } }],
    'current-context': 'model',
  };
  writeFileSync(kubeconfig, JSON.stringify(config));
  const port = await freePort();
  const flags = [`--kubeconfig=${kubeconfig}`, '--host=127.0.0.1', `--metrics-port=${port}`];
  const args = [projectPath('dist/webhook.cjs'), '--no-webhook', ...flags];
  const daemon = new Daemon(process.execPath, args, join(directory, 'server.log'));
  const proc = (file: string) => readFileSync(`/proc/${daemon.pid}/${file}`, 'utf8');
  return {
    daemon,
    peakMiB: () => Number(/VmHWM:\s*(\d+)/.exec(proc('status'))![1]) / 1024,
    /** User and system time, which Linux gives in hundredths of a second. */
    cpuMs: () => {
      const fields = proc('stat').split(') ')[1].split(' ');
      return 10 * (Number(fields[11]) + Number(fields[12]));
    },
    async metric(name: string) {
      const metrics = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
      return Number(new RegExp(`^kubectl_lease_${name} (\\d+)`, 'm').exec(metrics)![1]);
    },
  };
}

type Server = Awaited<ReturnType<typeof startServer>>;
type Http = Awaited<ReturnType<typeof serveModel>>;

async function withServer<T>(
  model: ModelApiServer,
  work: (server: Server, http: Http) => Promise<T>,
) {
  const http = await serveModel(model);
  const scratch = scratchDirectory('scale');
  const server = await startServer(http.url, scratch.path);
  try {
    return await work(server, http);
  } catch (error) {
    throw new Error(`the server's log ends:\n${server.daemon.tail()}`, { cause: error });
  } finally {
    await server.daemon.kill();
    http.server.close().closeAllConnections();
    scratch.remove();
  }
}

function measure(count: number) {
  const model = new ModelApiServer(systemClock);
  const renew = populate(model, count);
  return withServer(model, async (server, http) => {
    let [renewals, reaped, podLists] = [0, 0, 0];
    model.onCommit = ({ plural, after }) => void (reaped += Number(plural === 'pods' && !after));
    http.server.on(
      'request',
      ({ url }) => (podLists += Number(/\/pods\?(?!.*continue=).*\blimit=\d\d/.test(url!))),
    );
    let [owed, lastMs, firstLive] = [0, performance.now(), 0];
    const load = setInterval(() => {
      // On a busy machine the load slows down, and leaves the model time to answer the server.
      owed += (Math.min(performance.now() - lastMs, 40) * RENEWALS_PER_SECOND) / 1000;
      lastMs = performance.now();
      for (; owed >= 1; owed--) if (++renewals % count >= firstLive) renew(renewals % count);
    }, 10);
    try {
      await until(async () => (await server.metric('pods_watched')) === count, PATIENTLY);
      await sleep(WARM_UP_MS);
      const [startCpuMs, startRenewals] = [server.cpuMs(), renewals];
      const startMs = performance.now();
      await until(() => renewals >= startRenewals + Math.max(count, MIN_RENEWALS), PATIENTLY);
      const measured = renewals - startRenewals;
      const microseconds = (1000 * (server.cpuMs() - startCpuMs)) / measured;
      const rate = (1000 * measured) / (performance.now() - startMs);
      const steadyMiB = server.peakMiB();

      // A list beside a full cache takes the most memory.
      const listsBefore = podLists;
      model.compact();
      http.server.closeAllConnections();
      for (; firstLive < DEATHS; firstLive++) renew(firstLive, 3);
      await until(() => podLists > listsBefore && reaped >= DEATHS, PATIENTLY);
      await until(async () => (await server.metric('pods_watched')) === count - DEATHS, PATIENTLY);
      await sleep(WARM_UP_MS);
      if (reaped !== DEATHS) throw new Error(`${reaped} pods were reaped, and not ${DEATHS}`);
      return { count, rate, microseconds, steadyMiB, peakMiB: server.peakMiB() };
    } finally {
      clearInterval(load);
    }
  });
}

const verdict = (isMet: boolean) => (isMet ? 'met' : ((process.exitCode = 1), 'MISSED'));

async function manyPods() {
  const results = [];
  for (const size of SIZES) {
    const { count, rate, microseconds, steadyMiB, peakMiB } = await measure(size);
    results.push({ microseconds, peakMiB });
    console.log(
      `${count} pods: ${microseconds.toFixed(0)} µs of CPU per renewal, at ${rate.toFixed(0)} a second. Peak RSS ${steadyMiB.toFixed(0)} MiB, and ${peakMiB.toFixed(0)} MiB after listing again.`,
    );
  }
  const ratio = results[1].microseconds / results[0].microseconds;
  console.log(
    `CPU per renewal grows ${ratio.toFixed(2)}×, target ${FLAT}×: ${verdict(ratio <= FLAT)}`,
  );
  console.log(
    `Within the manifests' ${LIMIT_MIB} MiB: ${verdict(results[1].peakMiB <= LIMIT_MIB)}`,
  );
}

/** A new leader lists Leases that the reaper, the collector and the pauses each watch. */
async function peakWithLeasesOf(bytes: number) {
  const model = new ModelApiServer(systemClock);
  const renewPod = populate(model, 1);
  const save = (index: number) => {
    const [name, namespace] = ['kubectl-lease-pause', `large-${index}`];
    const metadata = model.get('leases', name, namespace)?.metadata ?? {
      name,
      labels: { 'kubectl-lease.io/gc': 'true' },
    };
    const spec = {
      holderIdentity: String(index).padEnd(bytes, 'x'),
      leaseDurationSeconds: 3600,
      renewTime: microTime(systemClock.wallMs()),
    };
    const path = `/apis/coordination.k8s.io/v1/namespaces/${namespace}/leases`;
    model.handle({ method: metadata.uid ? 'PUT' : 'POST', path, body: { metadata, spec } });
  };
  for (let index = 0; index < LARGE_LEASES; index++) {
    const body = { metadata: { name: `large-${index}` } };
    model.handle({ method: 'POST', path: '/api/v1/namespaces', body });
    save(index);
  }
  return withServer(model, async (server) => {
    const hasListed = async () =>
      (await server.metric('reaping_paused')) === LARGE_LEASES &&
      (await server.metric('pods_watched')) === 1;
    await until(hasListed, { ...PATIENTLY, intervalMs: 500 });
    const listedMiB = server.peakMiB();
    for (let index = 0; index < LARGE_LEASES; index++) {
      save(index);
      await sleep(50);
    }
    // This comes after them on the watch, so the server has read them all when the pod goes.
    renewPod(0, 1);
    await until(async () => (await server.metric('pods_watched')) === 0, PATIENTLY);
    return { listedMiB, peakMiB: server.peakMiB() };
  });
}

async function largeLeases() {
  const [small, large] = [await peakWithLeasesOf(10), await peakWithLeasesOf(LARGE_BYTES)];
  console.log(
    `${LARGE_LEASES} Leases of ${LARGE_BYTES / 1e6} MB: a new leader peaks at ${large.listedMiB.toFixed(0)} MiB as it lists them, and ${large.peakMiB.toFixed(0)} MiB once each is renewed. With small ones, ${small.peakMiB.toFixed(0)} MiB.`,
  );
  console.log(`Under ${LARGE_LIMIT_MIB} MiB: ${verdict(large.peakMiB < LARGE_LIMIT_MIB)}`);
}

/** CPU per renewal and the requests about a Namespace, while `count` armed ones are renewed in turn. */
function renewNamespaces(count: number) {
  const model = new ModelApiServer(systemClock);
  const write = (method: string, path: string, body) =>
    model.handle({ method, path, body, query: { fieldManager: FIELD_MANAGER } });
  const leases = (name: string) => `/apis/coordination.k8s.io/v1/namespaces/${name}/leases`;
  write('POST', '/api/v1/namespaces', { metadata: { name: 'kubectl-lease' } });
  for (let index = 0; index < count; index++) {
    const name = `pr-${index}`;
    const { metadata } = write('POST', '/api/v1/namespaces', { metadata: { name } });
    const labels = { [ARMED_LABEL]: metadata.uid };
    write('PUT', `/api/v1/namespaces/${name}`, { metadata: { ...metadata, labels } });
    const spec = { holder: NAMESPACE_LEASE, ttlSeconds: 60 };
    const lease = taken(blankLease(name, NAMESPACE_LEASE), spec, systemClock.wallMs());
    const listed = withAnnotation(lease, CLIENTS_ANNOTATION, '{"0123456789ab":null}');
    write('POST', leases(name), forNamespace(listed, metadata.uid));
  }
  const renew = (index: number, ttlSeconds = 60) => {
    const lease = model.get('leases', NAMESPACE_LEASE, `pr-${index}`);
    const path = `${leases(`pr-${index}`)}/${NAMESPACE_LEASE}`;
    write('PUT', path, renewed(lease, systemClock.wallMs(), ttlSeconds));
  };
  return withServer(model, async (server, http) => {
    let [turn, requests] = [0, 0];
    http.server.on('request', ({ url }) => (requests += Number(url!.includes('/namespaces/pr-'))));
    const renewMany = async (renewals: number) => {
      const startMs = performance.now();
      for (let done = 0; done < renewals; await sleep(10)) {
        const dueCount = ((performance.now() - startMs) * NAMESPACE_RATE) / 1000;
        for (; done < Math.min(dueCount, renewals); done++) renew(turn++ % count);
      }
    };
    await until(() => server.daemon.log().includes('became the leader'), PATIENTLY);
    await renewMany(10 * NAMESPACE_RATE);
    const startCpuMs = server.cpuMs();
    await renewMany(20 * NAMESPACE_RATE);
    const microseconds = (1000 * (server.cpuMs() - startCpuMs)) / (20 * NAMESPACE_RATE);
    const result = { microseconds, requests };
    // One dies, to show that the server had them in its care.
    renew(0, 1);
    await until(() => server.daemon.log().includes('reaped a namespace'));
    return result;
  });
}

async function manyNamespaces() {
  const [few, many] = [await renewNamespaces(200), await renewNamespaces(2000)];
  const ratio = many.microseconds / few.microseconds;
  console.log(
    `200 and 2,000 armed Namespaces: ${few.microseconds.toFixed(0)} and ${many.microseconds.toFixed(0)} µs of CPU per renewal, at ${NAMESPACE_RATE} a second: ${ratio.toFixed(2)}×, target ${FLAT}×: ${verdict(ratio <= FLAT)}`,
  );
  const requests = few.requests + many.requests;
  console.log(`Requests about a healthy one: ${requests}, target 0: ${verdict(requests === 0)}`);
}

await runParts({ pods: manyPods, large: largeLeases, namespaces: manyNamespaces });
