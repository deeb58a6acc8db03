// What the simulation may type. Every verb and flag of the plugin has a line here: the values to
// draw, or the reason why it is left out. test/unit/loops/vocabulary.test.ts fails for one without.
//
// NAME is the command's own name, OTHER is any of the run's names, and CROWD is many Secrets.

export interface Drawn {
  values: string[];
  /** Each run takes one of these as the share of the commands that get the flag. */
  shares: number[];
  /** Whether that share changes during the run. */
  drifts: boolean;
}

const drawn =
  (shares: number[], drifts = false) =>
  (...values: string[]): Drawn => ({ values, shares, drifts });
/** With no values, it is a toggle. */
const sometimes = drawn([0, 0.4, 0.6], true);
const seldom = drawn([0, 0, 0, 0.15]);
const mostly = drawn([0.7, 1]);
const always = drawn([1]);
const leftOut = (why: string) => why;

const aimedAt = (weight: number, ...targets: string[]) => ({ weight, targets });
const OBJECTS = ['NAME', 'NAME', 'pod/NAME', 'secret/NAME', 'namespace/NAME'];

export const VERBS: Record<string, ReturnType<typeof aimedAt> | string> = {
  run: aimedAt(8, 'NAME'),
  acquire: aimedAt(3, 'NAME'),
  renew: aimedAt(1, ...OBJECTS),
  release: aimedAt(2, 'NAME'),
  break: aimedAt(1, 'NAME'),
  create: aimedAt(2, ...OBJECTS),
  heartbeat: aimedAt(4, ...OBJECTS),
  adopt: aimedAt(
    2,
    'NAME secret/NAME',
    'NAME secret/OTHER pod/OTHER',
    'NAME CROWD',
    'NAME secret',
    'namespace/NAME clusterrole/OTHER',
  ),
  keep: aimedAt(1, ...OBJECTS),
  delete: aimedAt(1, 'NAME', 'NAME', 'pod/NAME', 'NAME OTHER'),
  gc: aimedAt(1, ''),
  'reaper pause': aimedAt(0.2, ''),
  'reaper resume': aimedAt(0.2, ''),
  'reaper status': aimedAt(0.2, ''),
  describe: aimedAt(0.3, ...OBJECTS),
  list: leftOut('it only reads, and nothing here acts on what it prints'),
  wait: leftOut('it only reads, and nothing here acts on what it prints'),
  shell: leftOut('the model has no kubelet to start its pod'),
  'enable-teams': leftOut('admission policies are not simulated'),
  doctor: leftOut('it checks the webhook and its certificate, which are not simulated'),
  completion: leftOut('it does not use the cluster'),
  version: leftOut('it does not use the cluster'),
};

/** By the flag's name for every verb that has it, or as `VERB --FLAG` for one verb. */
export const FLAGS: Record<string, Drawn | string> = {
  again: seldom(),
  'all-namespaces': seldom(),
  all: mostly(),
  annotation: seldom('note=a,b'),
  'conflict-exit-code': seldom('3'),
  'dry-run': seldom(),
  existing: seldom(),
  filename: leftOut('it reads files; the objects then go the way of KIND/NAME'),
  kustomize: leftOut('it reads files, as -f does'),
  recursive: leftOut('it needs -f'),
  partial: seldom(),
  for: always('5s', '20s'),
  force: seldom(),
  free: sometimes(),
  'holder-from': seldom('secret/OTHER'),
  holder: drawn([0, 0, 0.3])('job', 'other-job', 'NAME'),
  'ignore-not-found': seldom(),
  interval: seldom('1s'),
  'keep-on-failure': drawn([0, 0, 0.3])('10s', '25s'),
  key: seldom('main'),
  'kill-after': seldom('2s'),
  label: seldom('app=x', 'kubectl-lease.io/gc=true'),
  local: leftOut('it needs -f'),
  // Less than the API servers' clocks differ by is known to defeat a lock.
  'max-skew': seldom('2s', '10s'),
  next: sometimes(),
  'no-reap': seldom(),
  'no-wait': sometimes(),
  now: sometimes(),
  'older-than': seldom('5s'),
  once: drawn([0, 0, 0.5], true)('v1', 'v2', 'v3'),
  output: seldom('json', 'name'),
  owner: drawn([0, 0, 0.4])('secret/OTHER', 'pod/OTHER'),
  reason: seldom('because'),
  reentrant: sometimes(),
  rm: sometimes(),
  selector: seldom('app=x'),
  'server-namespace': seldom('kubectl-lease'),
  slots: sometimes('2', '2', '3'),
  timeout: seldom('3s', '10s'),
  ttl: drawn([0.95])('3s', '3s', '5s', '8s', '15s'),
  'run --ttl': drawn([0.9])('5s', '5s', '8s', '15s'),
  wait: sometimes(),
  'run --wait': seldom(),
  'acquire --output': seldom('json', 'slot'),
  'adopt --selector': seldom('!app'),
  'describe --output': seldom('json'),
  'reaper status --output': seldom('json'),
};

export const entryFor = (verb: string, flag: string) => FLAGS[`${verb} --${flag}`] ?? FLAGS[flag];
