import { X509Certificate } from 'node:crypto';
import { expect } from 'chai';
import { issueAuthority, issueLeaf, type KeyPair } from '../../../webhook/certs/issuer.js';
import { authorityDueMs, hostsFor, leafDueMs } from '../../../webhook/certs/renewal.js';

const NOW_MS = Date.UTC(2030, 0, 1);
const DAY_MS = 86_400_000;
const HOSTS = hostsFor('ops');

describe("the webhook's certificates", () => {
  let authority: KeyPair, stranger: KeyPair, leaf: KeyPair;
  before(async () => {
    [authority, stranger] = await Promise.all([issueAuthority(NOW_MS), issueAuthority(NOW_MS)]);
    leaf = await issueLeaf(authority, HOSTS, NOW_MS, 90 * DAY_MS);
  });

  it("name the Service in the server's namespace", () => {
    expect(new X509Certificate(leaf.cert).checkHost('kubectl-lease.ops.svc')).to.be.a('string');
  });

  it('renew the leaf at two thirds of its own life or the configured one, whichever is shorter', () => {
    const dueDays = (days: number) =>
      (leafDueMs(leaf, authority, HOSTS, days * DAY_MS) - NOW_MS) / DAY_MS;
    expect([30, 90, 365].map(dueDays)).to.deep.equal([20, 60, 60]);
  });

  it('replace at once a leaf that is damaged, or has another key, issuer or name', () => {
    const due = (pair: KeyPair, issuer = authority, hosts = HOSTS) =>
      leafDueMs(pair, issuer, hosts, DAY_MS);
    expect([
      due({ ...leaf, cert: 'damaged' }),
      due({ ...leaf, key: authority.key }),
      due(leaf, stranger),
      due(leaf, authority, hostsFor('other')),
    ]).to.deep.equal(Array(4).fill(-Infinity));
  });

  it('keep a CA until a month before its ten years end, and replace one that cannot sign', () => {
    expect((authorityDueMs(authority) - NOW_MS) / DAY_MS).to.equal(3620);
    for (const unusable of [leaf, { ...authority, key: stranger.key }, { cert: '', key: '' }]) {
      expect(authorityDueMs(unusable)).to.equal(-Infinity);
    }
  });
});
