import { expect } from 'chai';
import { POD_BACKED_LABEL, REAP_LABEL } from '../../../shared/lease/labels.js';
import { blankLease, type Lease } from '../../../shared/lease/lease.js';
import { PRODUCT, VERSION } from '../../../shared/product.js';
import { Client } from '../../../shared/store/client.js';
import {
  admin,
  deletePod,
  type Endpoint,
  leases,
  makeLease,
  makePod,
  namespace,
  pods,
  until,
  useNamespace,
} from '../../support/index.js';
import { certificateSecret, post, reviewOf } from './replicas.js';
import {
  labelNamespace,
  lasting,
  outlast,
  ownedBy,
  POD_BACKED,
  REAP,
  replacePod,
} from './scene.js';

const MiB = 1024 * 1024;

function expectUnstamped({ metadata }: Lease) {
  expect(metadata).not.to.have.any.keys('labels', 'ownerReferences');
}

async function tryCreating(name: string) {
  const warnings: string[] = [];
  const dry = new Client(admin().transport, true).leases(namespace());
  const onWarning = (text: string) => warnings.push(text);
  return { lease: await dry.save(blankLease(namespace(), name), { onWarning }), warnings };
}

describe('admission, through the API server', () => {
  useNamespace();

  for (const [what, name, metadata] of [
    ['no labels', 'web', {}],
    ['a name of 253 characters', 'a'.repeat(253), {}],
    ['200 kB of annotations', 'web', { annotations: { note: 'x'.repeat(200_000) } }],
    [
      'labels of its own',
      'web',
      { labels: { 'a.b/c': 'd', 'app.kubernetes.io/managed-by': 'me' } },
    ],
  ] as const) {
    it(`stamps a Lease with ${what}, and keeps what it came with`, async () => {
      const pod = await makePod(name);
      const stored = (await makeLease(name, {}, metadata)).metadata;
      expect(stored).to.deep.include(ownedBy(pod));
      expect(stored.labels).to.include({
        ...POD_BACKED,
        ...('labels' in metadata && metadata.labels),
      });
      expect(stored.annotations).to.deep.equal(
        'annotations' in metadata ? metadata.annotations : undefined,
      );
    });
  }

  it('admits a Lease with generateName, or with no pod, unchanged', async () => {
    await makePod('web');
    expectUnstamped(await makeLease('', {}, { generateName: 'web' } as object));
    expectUnstamped(await makeLease('other'));
  });

  it("never picks a pod by the holder's text", async () => {
    await Promise.all([makePod('web-1', { labels: REAP }), makePod('web-11', { labels: REAP })]);
    expectUnstamped(await makeLease('election', { ...lasting(1), holderIdentity: 'web-11_abc' }));
    expectUnstamped(await makeLease('web', { ...lasting(1), holderIdentity: 'web-1' }));
    await outlast(2);
    expect((await pods().list({})).items).to.have.length(2);
  });

  it("leaves alone another program's election Lease that shares a pod's name", async () => {
    await labelNamespace(REAP);
    await Promise.all([makePod('operator'), makePod('web')]);
    await makeLease('operator', { ...lasting(1), holderIdentity: 'operator_5f3a' });
    await makeLease('web', lasting(600));
    await outlast(2);
    for (const name of ['operator', 'web']) await deletePod(name);
    await until(async () => !(await leases().find('web')));
    expectUnstamped(await leases().get('operator'));
  });

  it('stamps a held Lease only if it asks for that, or has a consenting pod', async () => {
    await Promise.all([makePod('own'), makePod('asks'), makePod('willing', { labels: REAP })]);
    const made = await Promise.all([
      makeLease('own', { holderIdentity: 'own' }),
      makeLease('asks', { holderIdentity: 'client' }, { labels: POD_BACKED }),
      makeLease('willing', { holderIdentity: 'client' }),
    ]);
    expect(made.map(({ metadata }) => metadata.ownerReferences?.[0].name)).to.deep.equal([
      undefined,
      'asks',
      'willing',
    ]);
  });

  it('leaves alone a Lease that opts out, has another owner, or is in a namespace that opts out', async () => {
    const optOut = { [POD_BACKED_LABEL]: 'false' };
    const [other] = await Promise.all(['other', 'a', 'b', 'c'].map((name) => makePod(name)));
    expect((await makeLease('a', {}, { labels: optOut })).metadata).not.to.have.property(
      'ownerReferences',
    );
    expect((await makeLease('b', {}, ownedBy(other))).metadata).not.to.have.property('labels');
    await labelNamespace(optOut);
    await until(async () => !(await tryCreating('c')).lease.metadata.labels);
    expectUnstamped(await makeLease('c'));
  });

  it('gives the Lease to the pod that exists now, not to an earlier one of its name', async () => {
    await makePod('db-0');
    await tryCreating('db-0');
    const pod = await replacePod('db-0');
    expect((await makeLease('db-0')).metadata).to.deep.include(ownedBy(pod));
  });

  it('says how to consent, only where nobody has decided', async () => {
    await makePod('undecided');
    await makePod('willing', { labels: REAP });
    await makePod('unwilling', { labels: { [REAP_LABEL]: 'false' } });
    const { lease, warnings } = await tryCreating('undecided');
    expect(lease.metadata.labels).to.include(POD_BACKED);
    expect(warnings.join()).to.include(`kubectl label pod undecided -n ${namespace()}`);
    expect((await tryCreating('willing')).warnings).to.deep.equal([]);
    expect((await tryCreating('unwilling')).warnings).to.deep.equal([]);
    await labelNamespace(REAP);
    await until(async () => (await tryCreating('undecided')).warnings.length === 0);
  });

  it("answers doctor's dry run with its version, where there is no pod", async () => {
    const { lease, warnings } = await tryCreating('kubectl-lease-doctor');
    expect(warnings).to.deep.equal([`kubectl-lease webhook ${VERSION} answered`]);
    expectUnstamped(lease);
  });
});

describe('admission, called directly', () => {
  useNamespace();
  let endpoint: Endpoint;
  let ca: string;

  beforeEach(async () => {
    const { webhooks } = await admin().webhookConfigurations().get(PRODUCT);
    const path = `/api/v1/namespaces/${PRODUCT}/services/${PRODUCT}`;
    const service = await admin().json<{ spec: { clusterIP: string } }>({
      method: 'GET',
      path,
    });
    const url = new URL(webhooks![0].clientConfig.url ?? `https://${service.spec.clusterIP}:10250`);
    endpoint = { host: url.hostname, port: Number(url.port) };
    ca = (await certificateSecret())['ca.crt'];
  });

  async function answerTo(body: string) {
    const reply = await post(endpoint, ca, body);
    expect(reply.status).to.equal(200);
    return JSON.parse(reply.body).response;
  }

  it('answers 400 to what is not a review, and stays up', async () => {
    const review = { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview' };
    const bodies = ['', '{', 'null', '[]', '['.repeat(MiB), Buffer.from([0xff, 0xfe, 0])];
    const shapes = [review, { ...review, request: 7 }, { ...review, request: { uid: 7 } }];
    for (const body of [...bodies, ...shapes.map((shape) => JSON.stringify(shape))]) {
      expect((await post(endpoint, ca, body)).status).to.equal(400);
    }
    expect((await post(endpoint, ca, '', { method: 'GET' })).status).to.equal(404);
    expect(await answerTo(reviewOf(namespace(), { name: 'web' }))).to.include({ allowed: true });
  });

  it('answers 413 without waiting for the end of a body over 10 MiB, and takes one just under', async () => {
    const headers = { 'content-length': 10 * MiB + 1 };
    expect((await post(endpoint, ca, '{', { end: false, headers })).status).to.equal(413);
    const chunked = await post(endpoint, ca, ' '.repeat(10 * MiB + 1), { end: false });
    expect(chunked.status).to.equal(413);
    await makePod('web');
    const answer = await answerTo(reviewOf(namespace(), { name: 'web' }).padEnd(10 * MiB));
    expect(answer).to.include({ patchType: 'JSONPatch' });
  });

  it('allows, and changes nothing in, a request that it cannot use', async () => {
    await makePod('web');
    for (const body of [
      reviewOf(namespace(), { name: '../pods/web' }),
      reviewOf(namespace(), { name: 'web', ownerReferences: 'x' }),
      reviewOf(namespace(), { name: 'web' }, { operation: 'UPDATE' }),
      reviewOf(namespace(), { name: 'web' }, { object: null }),
      reviewOf('no-such-namespace', { name: 'web' }),
      reviewOf('', { name: 'web' }),
    ]) {
      expect(await answerTo(body), body).to.deep.equal({ uid: 'u', allowed: true });
    }
  });

  it('changes nothing on a second pass over its own output', async () => {
    await makePod('web', { labels: REAP });
    const { lease } = await tryCreating('web');
    const again = reviewOf(namespace(), lease.metadata);
    expect(await answerTo(again)).to.deep.equal({ uid: 'u', allowed: true });
  });
});
