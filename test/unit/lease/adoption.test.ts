import { expect } from 'chai';
import { withMetadata } from '../../../shared/kube/objects.js';
import { NAMESPACE_LEASE, REAP_LABEL } from '../../../shared/lease/labels.js';
import { blankLease } from '../../../shared/lease/lease.js';
import { forNamespace } from '../../../shared/subjects/namespace/rules/mark.js';
import { decideAdoption } from '../../../shared/subjects/owner/rules/adoption.js';
import {
  markAgainst,
  overrulings,
  referenceTo,
  withOverruled,
} from '../../../shared/subjects/owner/rules/ownership.js';
import {
  keepMarksOf,
  overruling,
  standingMarkOf,
} from '../../../shared/subjects/rules/keep-marks.js';

const LEASE = withMetadata(blankLease('ns', 'env'), { uid: 'lease' });
const WHOLE = forNamespace(
  { ...blankLease('ns', NAMESPACE_LEASE), spec: { holderIdentity: NAMESPACE_LEASE } },
  'namespace',
);
const WEB = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web', uid: 'web' };
const MARKED = { annotations: { 'helm.sh/resource-policy': 'keep' } };
const KEPT = { labels: { [REAP_LABEL]: 'false' } };
const ROLE = 'clusterrole.rbac.authorization.k8s.io';
const ownedBy = (...ownerReferences: object[]) => ({ ownerReferences });
const release = (namespace: string) => ({
  annotations: { 'meta.helm.sh/release-namespace': namespace },
});

describe('whether an object may be adopted', () => {
  // The outcome, and then the outcome with force if that differs.
  const byLease: [string, string, object, string, string?][] = [
    ['a plain object', 'secret', {}, 'adopt'],
    ['a marked one', 'secret', MARKED, 'marked', 'adopt'],
    ['a kept one', 'secret', KEPT, 'it is kept', 'adopt'],
    ['one that it owns', 'secret', ownedBy(referenceTo(LEASE)), 'adopted'],
    ['one that gained an owner', 'secret', ownedBy(referenceTo(LEASE), WEB), 'adopted'],
    [
      'one that was marked since',
      'secret',
      { ...MARKED, ...ownedBy(referenceTo(LEASE)) },
      'release',
      'adopted',
    ],
    ["a controller's", 'pod', ownedBy(WEB), 'dependent'],
    ["an earlier Lease's", 'secret', ownedBy({ ...referenceTo(LEASE), uid: 'old' }), 'an earlier'],
    ['one elsewhere', 'secret', { namespace: 'other' }, 'it is in namespace other'],
    ['a terminating one', 'secret', { deletionTimestamp: 'now' }, 'being deleted'],
    ['a Lease', 'lease.coordination.k8s.io', {}, 'may be a lock'],
    ['a ClusterRole', `/${ROLE}`, {}, 'cluster-scoped'],
  ];
  const byNamespace: typeof byLease = [
    ['an object in it', 'secret', {}, 'inside'],
    ['an object in another', 'secret', { namespace: 'other' }, 'it is in namespace other'],
    ['a ClusterRole', `/${ROLE}`, release('ns'), 'adopt'],
    ['a marked one', `/${ROLE}`, MARKED, 'marked', 'adopt'],
    ["another release's", `/${ROLE}`, release('prod'), 'in namespace prod', 'adopt'],
    [
      'a built-in one',
      `/${ROLE}`,
      { labels: { 'kubernetes.io/bootstrapping': 'rbac-defaults' } },
      'Kubernetes itself',
      'adopt',
    ],
    [
      "another Namespace's",
      `/${ROLE}`,
      ownedBy({ ...referenceTo(WHOLE), name: 'b', uid: 'b' }),
      'adopt',
    ],
    ['a CRD', '/customresourcedefinition.apiextensions.k8s.io', {}, 'every object of its kind'],
    ['a volume', '/persistentvolume', {}, 'its data'],
    ['a Node', '/node', {}, 'every pod'],
    ['a Namespace', '/namespace', {}, 'a heartbeat of its own'],
  ];
  for (const [owner, lease, cases] of [
    ['a Lease', LEASE, byLease],
    ['a Namespace', WHOLE, byNamespace],
  ] as const) {
    for (const [title, kind, metadata, expected, forced = expected] of cases) {
      it(`by ${owner}: ${title} gives "${expected}", and with force "${forced}"`, () => {
        // A leading slash stands for a cluster-scoped kind.
        const facts = {
          kind: kind.replace('/', ''),
          namespaced: kind[0] !== '/',
          metadata: { name: 'x', ...metadata },
        };
        for (const [force, outcome] of [
          [false, expected],
          [true, forced],
        ] as const) {
          const decision = decideAdoption(facts, lease, force);
          if (/ |-/.test(outcome)) expect(decision).to.have.property('why').that.contains(outcome);
          else expect(decision.kind).to.equal(outcome);
        }
      });
    }
  }
});

describe("other tools' marks", () => {
  const cases = [
    ['helm.sh/resource-policy', ' Keep ', 'delete'],
    ['argocd.argoproj.io/sync-options', 'Validate=false, Delete=false', 'PruneLast=false'],
    ['argocd.argoproj.io/sync-options', 'Prune=confirm', 'Prune=true'],
    ['kustomize.toolkit.fluxcd.io/prune', 'disabled', 'enabled'],
    ['kustomize.toolkit.fluxcd.io/reconcile', 'disabled', 'enabled'],
    ['kustomize.toolkit.fluxcd.io/ssa', 'Ignore', 'Merge'],
    ['werf.io/ownership', 'anyone', 'release'],
    ['kapp.k14s.io/delete-strategy', 'orphan', ''],
    ['cli-utils.sigs.k8s.io/on-remove', 'keep', ''],
    ['client.lifecycle.config.k8s.io/deletion', 'detach', ''],
    ['werf.io/resource-policy', 'skip-update,skip-delete', 'skip-update'],
    ['kluctl.io/skip-delete', 'true', 'false'],
    ['resources.gardener.cloud/keep-object', 'true', 'false'],
  ];
  for (const [key, keeps, other] of cases) {
    it(`include ${key} as "${keeps}", and not as "${other}"`, () => {
      expect(keepMarksOf({ annotations: { [key]: keeps } }).join()).to.contain(key);
      expect(keepMarksOf({ labels: { [key]: keeps } }).join()).to.contain(key);
      expect(keepMarksOf({ annotations: { [key]: other } })).to.eql([]);
    });
  }

  it('are overruled one by one, so that a later mark still counts', () => {
    const later = { 'kluctl.io/skip-delete': 'true' };
    const forced = { ...MARKED.annotations, ...overruling(MARKED) };
    expect(standingMarkOf({ annotations: forced })).to.equal(undefined);
    expect(standingMarkOf({ annotations: { ...forced, ...later } })).to.contain('kluctl');
    const lease = withOverruled(LEASE, overrulings('secret/x', MARKED));
    expect(markAgainst(lease, 'secret/x', MARKED)).to.equal(undefined);
    const both = { annotations: { ...MARKED.annotations, ...later } };
    expect(markAgainst(lease, 'secret/x', both)).to.contain('kluctl');
  });
});
