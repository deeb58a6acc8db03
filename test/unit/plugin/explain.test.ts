import { expect } from 'chai';
import { forNamespace } from '../../../shared/subjects/namespace/rules/mark.js';
import { owning } from '../../../shared/subjects/owner/rules/ownership.js';
import { stamped } from '../../../shared/subjects/pod/rules/stamp.js';
import { ARMED_LABEL, NAMESPACE_LEASE, REAP_LABEL } from '../../../shared/lease/labels.js';
import type {
  ArmedNamespace,
  ObservedServer,
  Reapable,
  ReaperStatus,
} from '../../../shared/reaping/forecast.js';
import { MAY_NOT_DELETE_PODS, type ReaperReport } from '../../../shared/reaping/report.js';
import { explain } from '../../../plugin/reaping/explain.js';
import { at, sample, timeAt } from '../lease/samples.js';

// Each Lease was renewed at 0. The pod's and the owner's last 30 s, and the Namespace's 20 s.
const podWith = (consent: string): Reapable => ({
  kind: 'pod',
  object: {
    metadata: {
      name: 'web',
      uid: 'p',
      creationTimestamp: timeAt(0),
      labels: { [REAP_LABEL]: consent },
    },
  },
  lease: stamped(sample(0, { holderIdentity: undefined }), 'p'),
});
const POD = podWith('true');
const OWNER: Reapable = {
  kind: 'owner',
  lease: owning(sample(0, { holderIdentity: 'web' }), []),
};
const own = { holderIdentity: NAMESPACE_LEASE, leaseDurationSeconds: 20 };
const NAMESPACE: ArmedNamespace = {
  kind: 'namespace',
  object: { metadata: { name: 'ci', uid: 'n', labels: { [ARMED_LABEL]: 'n' } } },
  lease: forNamespace(sample(0, own, { name: NAMESPACE_LEASE }), 'n'),
  isServers: false,
  right: 'granted',
};
const PAUSE = sample(0, { leaseDurationSeconds: 100 });
const VETO = { namespaceLabels: { [REAP_LABEL]: 'never' } };
const UNSEEN = { state: 'unknown', server: undefined } as const;

function server(changes: Partial<ObservedServer> = {}, said: Partial<ReaperReport> = {}) {
  const rules = { maxSkewMs: 0, missingLeaseGraceMs: 600_000 };
  const report = { leader: 'a', problems: [], holds: [], ...rules, ...said };
  return {
    server: { namespace: 'sys', state: 'running', pause: undefined, report, ...changes } as const,
  };
}
const NO_POD_RIGHT = server({}, { problems: [{ text: MAY_NOT_DELETE_PODS }] });

describe('the forecast, and its words', () => {
  // The seconds until it goes, whether that is certain, and a part of the sentence.
  const CASES: [string, Reapable, Partial<ReaperStatus>, number | undefined, boolean, string][] = [
    ['a pod', POD, {}, 30, true, 'will be reaped in 30s unless renewed'],
    // The end of a pause is known only to within 3 s, and the earliest is told.
    ['a paused pod', POD, { pause: PAUSE }, 127, true, 'paused for another 100s, so it will be'],
    ["a pod under the cluster's pause", POD, server({ pause: PAUSE }), 127, true, 'paused'],
    [
      'a pod whose pause is unread',
      POD,
      { pause: 'unknown' },
      30,
      false,
      'this namespace is paused',
    ],
    ['a pod whose Namespace is unread', POD, { namespaceLabels: undefined }, 30, false, 'may be'],
    ['a pod whose reaper is unseen', POD, UNSEEN, 30, false, 'whether a reaper is running'],
    ['a vetoed pod', POD, VETO, undefined, true, '=never'],
    ['a pod that the server may not delete', POD, NO_POD_RIGHT, undefined, true, 'cannot work'],
    ['an owner, for that server', OWNER, NO_POD_RIGHT, 30, true, 'will be deleted'],
    ['a pod in a dry run', POD, { state: 'dry run' }, 30, true, 'but the reaper is in a dry run'],
    [
      'a kept pod in an armed Namespace',
      podWith('false'),
      { armed: NAMESPACE },
      20,
      true,
      'goes with namespace ci',
    ],
    [
      'an owner in an armed Namespace',
      OWNER,
      { armed: NAMESPACE },
      20,
      true,
      'goes with namespace ci',
    ],
    [
      'a pod in one that stays',
      POD,
      { armed: { ...NAMESPACE, right: 'denied' } },
      30,
      true,
      'it will be reaped',
    ],
    ['a paused Namespace', NAMESPACE, { pause: PAUSE }, 117, true, 'paused'],
    [
      'a Namespace with no RoleBinding',
      { ...NAMESPACE, right: 'unbound' },
      {},
      undefined,
      false,
      'only --rm',
    ],
    ['a Namespace whose reaper is unseen', NAMESPACE, UNSEEN, 20, false, 'if not, only --rm'],
    [
      'a Namespace with no Lease',
      { ...NAMESPACE, lease: undefined },
      {},
      undefined,
      true,
      'no Lease',
    ],
    [
      "a Namespace with a leader's Lease",
      { ...NAMESPACE, isServers: true },
      {},
      undefined,
      true,
      'to a server',
    ],
  ];
  for (const [title, subject, changes, seconds, certain, words] of CASES) {
    it(`of ${title}`, () => {
      const usual = {
        namespace: 'ci',
        namespaceLabels: {},
        state: 'running',
        pause: undefined,
      } as const;
      const { inMs, isCertain, sentence } = explain(
        subject,
        { ...usual, ...server(), ...changes },
        at(0),
      );
      expect([inMs && inMs / 1000, isCertain]).to.eql([seconds, certain]);
      expect(sentence).to.include(words);
    });
  }
});
