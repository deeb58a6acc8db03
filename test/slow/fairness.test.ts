import { request } from 'node:https';
import { expect } from 'chai';
import { inParallel } from '../../shared/kube/parallel.js';
import { REAP_LABEL } from '../../shared/lease/labels.js';
import { systemClock } from '../../shared/time/clock.js';
import { manifest, stream } from '../integration/plugin/environments.js';
import { outlast } from '../integration/server/scene.js';
import {
  admin,
  afterTest,
  events,
  lease,
  succeed,
  cluster,
  leases,
  makePod,
  namespace,
  pods,
  sleep,
  startLease,
  until,
  useNamespace,
} from '../support/index.js';

const FULL_MS = 4000;
/** Far more than the level's one share gives it. */
const UPLOADS = 20;

/** A small priority level, for alice and bob in the test's namespace alone. */
async function shareSmallLevel(limitResponse: object) {
  const [name, apiVersion] = [namespace(), 'flowcontrol.apiserver.k8s.io/v1'];
  const limited = {
    nominalConcurrencyShares: 1,
    lendablePercent: 0,
    borrowingLimitPercent: 0,
    limitResponse,
  };
  const rule = {
    subjects: ['alice', 'bob'].map((user) => ({ kind: 'User', user: { name: user } })),
    resourceRules: [{ verbs: ['*'], apiGroups: ['*'], resources: ['*'], namespaces: [name] }],
  };
  const objects = stream(
    manifest('PriorityLevelConfiguration', name, {
      apiVersion,
      spec: { type: 'Limited', limited },
    }),
    manifest('FlowSchema', name, {
      apiVersion,
      spec: { matchingPrecedence: 500, priorityLevelConfiguration: { name }, rules: [rule] },
    }),
  );
  await cluster().kubectl(['apply', '-f', '-'], objects);
  afterTest(() => cluster().kubectl(['delete', '-f', '-'], objects));
  await cluster().kubectl(['wait', '--for=condition=Dangling=False', `flowschema/${name}`]);
}

function asBob(method: string) {
  const headers = { authorization: `Bearer ${cluster().tokens.bob}` };
  const options = { method, headers, ca: cluster().read('ca.crt') };
  return request(cluster().server + leases().path(), options).on('error', () => undefined);
}

/** A request keeps its seat while its body is on the way. Returns what frees the seats. */
function fillLevel() {
  const uploads = Array.from({ length: UPLOADS }, () => asBob('POST'));
  for (const upload of uploads) upload.write('{');
  const free = () => uploads.forEach((upload) => upload.destroy());
  afterTest(free);
  return free;
}

const retryAfter = () =>
  new Promise((resolve) => {
    asBob('GET')
      .on('response', (reply) => resolve(reply.resume().headers['retry-after']))
      .end();
  });

describe('real Priority and Fairness', () => {
  useNamespace();

  it('costs no lock and no pod when a level is full for 4 s and says Retry-After: 32', async function () {
    this.timeout(240_000);
    await shareSmallLevel({ type: 'Reject' });
    // An overload raises the level's Retry-After, which stays after it is over.
    const endOverload = fillLevel();
    await until(async () => (await retryAfter()) === '32', { intervalMs: 50, timeoutMs: 55_000 });
    endOverload();
    await until(async () => (await retryAfter()) === undefined);

    // Each renews every 3.5 s or sooner, so 4 s catch a renewal of each.
    await makePod('web', { labels: { [REAP_LABEL]: 'true' } });
    const lock = startLease(['run', 'x', '-v', '--', 'sh', '-c', 'echo in; exec sleep 200']);
    await lock.waitFor(/^in$/m);
    const heartbeat = startLease('heartbeat pod/web --ttl 10s -v');
    await heartbeat.waitFor(/^PUT .* 200 /m);
    const refusals = () =>
      [lock, heartbeat].map(({ stderr }) => stderr.match(/ 429 in /g)?.length ?? 0);
    const before = refusals();
    const free = fillLevel();
    expect(await until(retryAfter)).to.equal('32');
    await sleep(FULL_MS);
    free();

    // A client that waited as long as it was told to would lose both before this pod goes.
    await outlast(15);
    expect((await pods().get('web')).metadata.deletionTimestamp).to.equal(undefined);
    const counts = refusals().map((count, index) => count - before[index]);
    console.log(
      `      Turned away in 4 s: ${counts[0]} requests of the lock, ${counts[1]} of the heartbeat`,
    );
    for (const count of counts) expect(count).to.be.within(1, 10);
    lock.kill('SIGTERM');
    expect((await lock.exited).code).to.equal(143);
  });

  it("lets a heartbeat's renewals through one short queue with 500 adoptions, and 500 keeps", async function () {
    this.timeout(240_000);
    const secrets = admin().secrets(namespace());
    const labels = { app: 'web' };
    const names = Array.from({ length: 500 }, (_, index) => `s${index}`);
    await inParallel(systemClock, names, (name) => secrets.save({ metadata: { name, labels } }));
    await shareSmallLevel({
      type: 'Queue',
      queuing: { queues: 1, handSize: 1, queueLengthLimit: 100 },
    });
    const heartbeat = startLease('heartbeat env --ttl 10s --interval 500ms -v');
    await heartbeat.waitFor('Renewing');
    for (const args of ['adopt env secret -l app=web', 'keep env'])
      expect((await succeed(lease(args))).match(/^secret/gm)).to.have.length(500);
    const tookMs = [...heartbeat.stderr.matchAll(/^PUT .* in (\d+) ms/gm)].map(([, ms]) => +ms);
    console.log(`      The slowest of ${tookMs.length} renewals took ${Math.max(...tookMs)} ms`);
    expect(heartbeat.stderr).not.to.match(/ 429 in |cannot renew/);
    expect((await events()).filter(({ reason }) => reason.startsWith('Reap'))).to.eql([]);
    expect((await secrets.list({})).items).to.have.length(500);
  });
});
