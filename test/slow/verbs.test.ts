// Every verb that writes, against every kind of Lease, live and expired.

import { expect } from 'chai';
import { COMMANDS } from '../../plugin/commands/index.js';
import { forNamespace } from '../../shared/subjects/namespace/rules/mark.js';
import { owning } from '../../shared/subjects/owner/rules/ownership.js';
import { stamped } from '../../shared/subjects/pod/rules/stamp.js';
import { withLabels } from '../../shared/kube/objects.js';
import { LEASE_KINDS, leaseKindOf } from '../../shared/lease/kind.js';
import {
  NAMESPACE_LEASE,
  PAUSE_LEASE,
  POD_BACKED_LABEL,
  TICKET_LABEL,
} from '../../shared/lease/labels.js';
import { blankLease } from '../../shared/lease/lease.js';
import { manifest } from '../integration/plugin/environments.js';
import { age, writeAsOther } from '../integration/plugin/scenery.js';
import {
  admin,
  lease,
  leases,
  makeObject,
  makePod,
  microTime,
  namespace,
  useNamespace,
} from '../support/index.js';

/**
 * A cell is what becomes of a live Lease, and after a slash of an expired one, if that differs. A
 * number is the exit code of a command that changed nothing. The others exit 0.
 */
const TABLE = `
                                                      lock        ticket      pause       pod         owner       namespace   member      foreign
create NAME                                         | 75/taken    1           1           renewed     renewed     1           renewed     75/taken
heartbeat NAME --rm -- true                         | 75/deleted  1           1           deleted     deleted     1           deleted     75/freed
heartbeat NAME --holder bob --rm -- true            | deleted     1           1           deleted     1           1           75/deleted  freed
run NAME --no-wait -- true                          | 75/freed    1           1           1           1           1           75/freed    75/freed
run NAME --no-wait --rm -- true                     | 75/deleted  1           1           1           1           1           75/freed    75/freed
run NAME --no-wait --reentrant --holder bob -- true | renewed     1           1           1           1           1           75/freed    renewed
acquire NAME                                        | 75/taken    1           1           1           1           1           75/taken    75/taken
acquire NAME --slots 2 --holder h                   | 1/taken     1           1           1           1           1           1/taken     1/taken
run NAME --no-wait --rm --once v --again -- true    | 75/freed    1           1           1           1           1           75/freed    75/freed
renew NAME                                          | 75          1           75          renewed     renewed     renewed     renewed     75
renew NAME --holder bob                             | renewed     1           renewed     renewed     renewed     renewed     renewed     renewed
release NAME --holder bob                           | freed       1           freed       1           1           1           75          freed
break NAME                                          | taken/freed 1           taken/freed 1           1           1           taken/freed taken/freed
delete NAME                                         | 75/deleted  75/deleted  75/deleted  75/deleted  1           75/deleted  75/deleted  75/deleted
delete NAME --force                                 | deleted     deleted     deleted     deleted     deleted     deleted     deleted     deleted
adopt NAME secret/NAME                              | 1           1           1           1           renewed/76  1           renewed/76  1
keep NAME                                           | 2           2           2           2           renewed     2           2           2
gc --all --free                                     | 0/deleted   0/deleted   0/deleted   0           0           0           0/deleted   0/deleted
reaper pause --for 2h                               | 0           0           taken       0           0           0           0           0
reaper resume                                       | 0           0           freed       0           0           0           0           0
shell --image busybox --dry-run                     | 0           0           0           0           0           0           0           0
`;

const [header, ...lines] = TABLE.trim().split('\n');
const KINDS = header.split(/ +/);
const ROWS = lines.map((line) => line.split(/ +\| /));

async function make(kind: string, isExpired: boolean) {
  const name = { pause: PAUSE_LEASE, namespace: NAMESPACE_LEASE }[kind] ?? `the-${kind}`;
  const holderIdentity =
    kind === 'pod' ? undefined : /owner|namespace|member/.test(kind) ? name : 'bob';
  const spec = {
    holderIdentity,
    leaseDurationSeconds: 600,
    acquireTime: microTime(),
    renewTime: microTime(),
  };
  const plain = { ...blankLease(namespace(), name), spec };
  const lock = withLabels(plain, { [POD_BACKED_LABEL]: 'false' });
  const namespaceUid = (await admin().namespaces().get(namespace())).metadata.uid;
  const wanted = await {
    lock: () => lock,
    ticket: () => withLabels(lock, { [TICKET_LABEL]: 'true' }),
    pause: () => lock,
    pod: async () => stamped(plain, (await makePod(name)).metadata.uid),
    owner: () => owning(plain, []),
    namespace: () => forNamespace(plain, namespaceUid),
    member: () => plain,
    foreign: () => plain,
  }[kind]();
  await makeObject(manifest('Secret', name));
  const made = await (kind === 'foreign' ? writeAsOther(wanted) : leases().save(wanted));
  expect(leaseKindOf(made)).to.equal(kind);
  return isExpired ? age(made, 3600) : made;
}

async function outcomeOf(before, { code }) {
  const after = await leases().find(before.metadata.name);
  if (after?.metadata.resourceVersion === before.metadata.resourceVersion) return String(code);
  const holder = after?.spec?.holderIdentity;
  const change = !after
    ? 'deleted'
    : holder === before.spec.holderIdentity
      ? 'renewed'
      : holder
        ? 'taken'
        : 'freed';
  return code === 0 ? change : `${change} with ${code}`;
}

describe('every verb on every kind of Lease', () => {
  useNamespace({ user: 'alice' });

  it('has a row for each verb that writes, and a column for each kind', () => {
    expect(KINDS).to.eql([...LEASE_KINDS]);
    const writers = COMMANDS.filter(({ flags }) => 'dry-run' in flags).map(({ name }) => name);
    expect(writers).to.have.length.above(10);
    expect(
      writers.filter((verb) => !ROWS.some(([line]) => `${line} `.startsWith(`${verb} `))),
    ).to.eql([]);
  });

  for (const [line, cells] of ROWS) {
    for (const isExpired of [false, true]) {
      it(`${line}, ${isExpired ? 'expired' : 'live'}`, async () => {
        const made = await Promise.all(KINDS.map((kind) => make(kind, isExpired)));
        const once = line.includes('NAME') ? undefined : lease(line);
        const outcomes = await Promise.all(
          made.map(async (one) =>
            outcomeOf(one, await (once ?? lease(line.replaceAll('NAME', one.metadata.name)))),
          ),
        );
        const expected = cells.split(/ +/).map((cell) => cell.split('/').at(isExpired ? -1 : 0));
        const named = (row: unknown[]) => row.map((cell, index) => `${KINDS[index]}: ${cell}`);
        expect(named(outcomes)).to.eql(named(expected));
      });
    }
  }
});
