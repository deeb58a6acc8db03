// Needs promtool on PATH, so `npm test` leaves this folder out, and .ci/run runs it.

import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { load } from 'js-yaml';
import { projectPath, run, succeed, tempDirectory } from '../support/index.js';

const { spec } = load(
  readFileSync(projectPath('manifests/chart/alerts/prometheus-rule.yaml'), 'utf8').replaceAll(
    '$(INSTALL_NAMESPACE)',
    'ours',
  ),
);
const DAY = 24 * 60;

/** Each series has a sample a minute. `FROM+STEPxCOUNT` is promtool's notation. */
const steady = (value: number) => `${value}+0x${2 * DAY}`;
const rising = (step: number) => `0+${step}x${2 * DAY}`;

const PREVIEW = '{exported_namespace="pr-7",kind="Namespace",name="pr-7"}';
const stuck = (cause: string) => `namespace_stuck{exported_namespace="pr-7",cause="${cause}"}`;

/** A working leader and its standby, with a certificate that lasts a year. */
const HEALTHY = {
  'leader{pod="a"}': steady(1),
  'leader{pod="b"}': steady(0),
  ...Object.fromEntries(
    [
      'brake_engaged',
      'reaper_problems',
      'pods_refused',
      'reaping_paused',
      'dry_run',
      'reaping_held',
    ]
      .flatMap((name) => [`${name}{pod="a"}`, `${name}{pod="b"}`])
      .map((series) => [series, steady(0)]),
  ),
  reaping_holds_total: steady(3),
  'reap_failures_total{cause="error"}': steady(3),
  'reap_failures_total{cause="conflict"}': rising(1),
  'reap_lag_seconds_bucket{le="10"}': rising(5),
  'reap_lag_seconds_bucket{le="60"}': rising(5),
  'reap_lag_seconds_bucket{le="+Inf"}': rising(5),
  'watch_failures_total{resource="pods"}': rising(1),
  'admissions_total{outcome="error"}': steady(3),
  'admissions_total{outcome="stamped"}': rising(100),
  certificate_expiry_timestamp_seconds: steady(365 * 86400),
  // A heartbeat that always has a third of its hour left.
  [`expiry_timestamp_seconds${PREVIEW}`]: `1200+60x${2 * DAY}`,
  [`ttl_seconds${PREVIEW}`]: steady(3600),
  // An ordinary deletion, and an arming that is under way.
  [stuck('content')]: '1 1 stale',
  [stuck('half-armed')]: '1 stale',
};

/** The alert, what differs from health, the last minute of quiet, and the first of firing. */
const FAULTS = [
  ['BrakeEngaged', { 'brake_engaged{pod="a"}': '0 2 0 2 2' }, 3, 4],
  ['ReaperImpaired', { 'reaper_problems{pod="a"}': steady(1) }, 4, 5],
  ['ReapsRefused', { 'pods_refused{pod="a"}': steady(3) }, 14, 15],
  ['ExpiringSoon', { [`expiry_timestamp_seconds${PREVIEW}`]: steady(3600) }, 48, 49],
  ...['api', 'finalizer'].map((cause) => ['NamespaceStuck', { [stuck(cause)]: steady(1) }, 14, 15]),
  ...['half-armed', 'no-lease', 'no-mark', 'no-rolebinding'].map((cause) => [
    'NamespaceWillNeverGo',
    { [stuck(cause)]: steady(1) },
    14,
    15,
  ]),
  ['ReapingPaused', { 'reaping_paused{pod="a"}': steady(2) }, DAY - 1, DAY],
  ['DryRun', { 'dry_run{pod="b"}': steady(1) }, DAY - 1, DAY],
  ['NoLeader', { 'leader{pod="a"}': steady(0) }, 4, 5],
  ['NoLeader', { 'leader{pod="a"}': 'stale', 'leader{pod="b"}': 'stale' }, 4, 5],
  ['ReapingHeld', { 'reaping_held{pod="a"}': steady(1) }, 14, 15],
  ['ReapingHeld', { reaping_holds_total: rising(1) }, 15, 16],
  ['ReapsFailing', { 'reap_failures_total{cause="error"}': rising(1) }, 15, 16],
  ['ReapsLate', { 'reap_lag_seconds_bucket{le="10"}': steady(0) }, 15, 16],
  ['WatchesFailing', { 'watch_failures_total{resource="pods"}': rising(10) }, 15, 16],
  ['AdmissionsFailing', { 'admissions_total{outcome="error"}': rising(1) }, 15, 16],
  ['CertificateExpiring', { certificate_expiry_timestamp_seconds: steady(86400) }, 59, 60],
];

const seriesOf = (namespace: string, changes) =>
  Object.entries({ ...HEALTHY, ...changes }).map(([name, values]) => {
    const [metric, labels = '}'] = name.split('{');
    return { series: `kubectl_lease_${metric}{namespace="${namespace}",${labels}`, values };
  });

/** Has promtool check that exactly these alerts fire at each of these minutes, beside another install. */
async function expectFiring(changes, moments: [minute: number, alerts: string[]][], theirs = {}) {
  const cwd = tempDirectory();
  const test = {
    interval: '1m',
    input_series: [...seriesOf('ours', changes), ...seriesOf('theirs', theirs)],
    promql_expr_test: moments.map(([minute, alerts]) => ({
      expr: 'count by (alertname, namespace) (ALERTS{alertstate="firing"})',
      eval_time: `${minute}m`,
      exp_samples: alerts.map((name) => ({
        labels: `{alertname="${name}",namespace="ours"}`,
        value: 1,
      })),
    })),
  };
  writeFileSync(join(cwd, 'rules.json'), JSON.stringify(spec));
  writeFileSync(
    join(cwd, 'test.json'),
    JSON.stringify({ rule_files: ['rules.json'], tests: [test] }),
  );
  await succeed(run('promtool', ['test', 'rules', 'test.json'], { cwd }));
}

describe('the alert rules', () => {
  it('stay quiet for a healthy install', () => expectFiring({}, [[DAY + 60, []]]));

  it('stay quiet with no webhook, and so no certificate', () =>
    expectFiring({ certificate_expiry_timestamp_seconds: steady(0) }, [[120, []]]));

  it("stay quiet for another install's faults", () =>
    expectFiring(
      {},
      [[DAY + 60, []]],
      Object.assign({}, ...FAULTS.map(([, changes]) => changes), {
        'brake_engaged{pod="a"}': steady(1),
      }),
    ));

  for (const [name, changes, quietMinute, firingMinute] of FAULTS) {
    it(`fire ${name} alone, after ${firingMinute} minutes, on ${Object.keys(changes)}`, () =>
      expectFiring(changes, [
        [quietMinute, []],
        [firingMinute, [`KubectlLease${name}`]],
      ]));
  }

  it('each have a case above', () => {
    const alerts = spec.groups.flatMap(({ rules }) => rules.map(({ alert }) => alert));
    expect(FAULTS.map(([name]) => `KubectlLease${name}`)).to.include.members(alerts);
  });
});
